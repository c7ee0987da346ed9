"""The pydantic models of the four custom resources. The CRDs and the field references are generated from them."""
