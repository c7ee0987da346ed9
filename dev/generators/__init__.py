"""What `make generate` writes from the models and the chart: CRDs, references, the dashboard and the schemas."""
