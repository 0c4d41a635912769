apiVersion: trueup.dev/v1
kind: PropagationPolicy
metadata: { name: web }
spec:
  resources: [{ apiVersion: apps/v1, kind: Deployment, name: web }]
  replicas: { mode: divide, clusters: { us-1: { weight: 2 } } }
---
apiVersion: trueup.dev/v1
kind: OverridePolicy
metadata: { name: dollars }
spec:
  resources: [{ kind: ConfigMap, name: settings }]
  clusterSelector: { matchLabels: { region: us } }
  merge: { data: { currency: USD } }
