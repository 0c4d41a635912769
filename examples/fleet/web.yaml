apiVersion: v1
kind: ConfigMap
metadata: { name: settings }
data: { currency: EUR }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 8
  selector: { matchLabels: { app: web } }
  template:
    metadata:
      labels: { app: web }
      # In a sandbox, `crash-loop` here makes the canary fail.
      annotations: { trueup.dev/simulate: running }
    spec:
      containers:
        - name: web
          image: registry.example/shop/web:1.4
          envFrom: [{ configMapRef: { name: settings } }]
---
apiVersion: v1
kind: Secret
metadata: { name: tax-office }
stringData: { token: not-a-real-one }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: invoices }
spec:
  selector: { matchLabels: { app: invoices } }
  template:
    metadata: { labels: { app: invoices } }
    spec:
      containers:
        - name: invoices
          image: registry.example/shop/invoices:2.0
          envFrom: [{ secretRef: { name: tax-office } }]
