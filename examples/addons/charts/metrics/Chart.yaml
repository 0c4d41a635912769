apiVersion: v2
name: metrics
version: 0.3.0
