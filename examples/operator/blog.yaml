apiVersion: example.com/v1
kind: Website
metadata:
  name: blog
spec:
  image: registry.example/blog:1
