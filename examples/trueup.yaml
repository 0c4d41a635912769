# yaml-language-server: $schema=../schema/project.json
apiVersion: trueup.dev/v1
kind: Project
name: shop
params: { tag: '1.4' }
restartOnConfigChange: true
components:
  shop: { path: yaml }
  db: { path: kustomize/overlay }
  cache: { path: helm }
  alerts: { path: jsonnet/alerts.jsonnet }
  flags: { path: cdk8s/main.ts }
  web: { path: typescript/web.ts, dependsOn: [db], params: { replicas: 1 } }
  # Made by the commands at the top of sops/payments.plain.yaml.
  payments: { path: sops/payments.sops.yaml, enabled: false }
environments:
  dev:
    context: dev
    namespace: shop-dev
  prod:
    context: prod
    namespace: shop
    params: { tag: '1.3' }
    components:
      web: { params: { replicas: 6 } }
      alerts: { params: { pager: true } }
      payments: { enabled: true }
