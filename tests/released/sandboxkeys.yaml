apiVersion: sandboxrun.dev/v1alpha1
kind: SandboxKey
metadata: {name: web}
spec:
  id: 0123456789ab
  hash: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  expiryTime: "2030-01-01T00:00:00.000Z"
  requestsPerMinute: 60
  sandboxes: 2
  classes: [default]
  secrets: [token]
  configMaps: [settings]
  claims: [data]
  storageClasses: [fast]
