apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: metrics
spec:
  ingressClassName: ingress
  rules:
    - host: metrics.${domain}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: metrics
                port:
                  number: ${port:=9090}
