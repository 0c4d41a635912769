apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  currency: EUR
---
apiVersion: v1
kind: Secret
metadata:
  name: login
stringData:
  password: only-an-example
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: shop
          image: registry.example/shop:1.4
          envFrom:
            - configMapRef: { name: settings }
            - secretRef: { name: login }
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: { app: shop }
  ports:
    - { name: http, port: 80, targetPort: 8080 }
