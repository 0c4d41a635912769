# yaml-language-server: $schema=../../../schema/project.json
apiVersion: trueup.dev/v1
kind: Project
name: storefront
components:
  web: { path: web.ts, params: { tag: '1.0' } }
environments:
  prod:
    namespace: storefront
    clusters:
      eu-1: { labels: { ring: canary } }
      eu-2: {}
      us-1: {}
    rollout:
      waves:
        - { clusterSelector: { matchLabels: { ring: canary } } }
