apiVersion: trueup.dev/v1
kind: Project
name: shop
params:
  image: {registry: registry.example, tag: "1.4", pull: Always}
  hosts: [a]
components:
  db: {path: db, helm: {release: main, hooks: skip}}
  web: {path: web.ts, dependsOn: [db], restartOnConfigChange: true, params: {replicas: 1, hosts: [b], image: {tag: "1.5"}}}
  debug: {path: debug.yaml}
readiness:
  - {kind: Widget.example.com, ready: status.ready, failed: status.broken}
environments:
  dev:
  prod:
    context: prod
    server: https://prod.example
    namespace: shop
    params: {image: {tag: "1.3"}, replicas: 2}
    components:
      web: {params: {replicas: 6}}
      debug: {enabled: false}
