apiVersion: platform.example.com/v1
kind: Tenant
metadata:
  name: red
spec:
  admins: [ann@example.com]
