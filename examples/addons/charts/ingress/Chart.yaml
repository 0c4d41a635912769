apiVersion: v2
name: ingress
version: 1.2.0
