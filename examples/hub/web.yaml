# No policy names the ConfigMap. It follows the Deployment.
apiVersion: v1
kind: ConfigMap
metadata: { name: settings }
data: { currency: EUR }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 6
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - { name: web, image: 'registry.example/shop/web:1.4', envFrom: [{ configMapRef: { name: settings } }] }
