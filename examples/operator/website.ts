import { defineController } from 'trueup/controller';
import { z } from 'zod';

export default defineController({
  parent: {
    apiVersion: 'example.com/v1',
    kind: 'Website',
    spec: z.object({ image: z.string(), replicas: z.int().min(0).default(1) }),
    status: z.object({ ready: z.boolean() }),
  },
  children: {
    deployments: { apiVersion: 'apps/v1', kind: 'Deployment' },
    services: { apiVersion: 'v1', kind: 'Service' },
  },
  sync({ parent, children }) {
    const { name } = parent.metadata;
    const { image, replicas } = parent.spec;
    const labels = { website: name };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image }] } };
    const spec = { replicas, selector: { matchLabels: labels }, template };
    return {
      status: { ready: (children.deployments[name]?.status?.readyReplicas ?? 0) === replicas },
      children: [
        { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name }, spec },
        { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { selector: labels, ports: [{ port: 80 }] } },
      ],
    };
  },
});
