# yaml-language-server: $schema=../../schema/project.json
#   trueup sandbox up eu-1 eu-2 us-1
#   trueup apply -e prod --create-namespace
apiVersion: trueup.dev/v1
kind: Project
name: shop
components:
  web: { path: web.yaml }
environments:
  prod:
    namespace: shop
    clusters:
      eu-1: { labels: { region: eu, ring: canary } }
      eu-2: { labels: { region: eu } }
      us-1: { labels: { region: us } }
    placement:
      - resources: [{ kind: Deployment, name: web }]
        replicas: { mode: divide, clusters: { us-1: { weight: 2 } } }
      # Its Secret follows it.
      - resources: [{ kind: Deployment, name: invoices }]
        clusterSelector: { matchLabels: { region: eu } }
    overrides:
      - clusterSelector: { matchLabels: { region: us } }
        resources: [{ kind: ConfigMap, name: settings }]
        merge: { data: { currency: USD } }
      - clusterSelector: { matchLabels: { region: us } }
        image: { registry: us.registry.example }
    rollout:
      waves:
        - { clusterSelector: { matchLabels: { ring: canary } }, soak: 2s }
