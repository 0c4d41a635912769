import type { KnownObject, ModuleContext } from 'trueup';

const labels = { app: 'web' };

export default ({ params: { tag } }: ModuleContext<{ tag: string }>): KnownObject[] => [
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: {
      selector: { matchLabels: labels },
      template: {
        // In a sandbox, the tag `broken` makes the canary fail.
        metadata: { labels, annotations: { 'trueup.dev/simulate': tag === 'broken' ? 'crash-loop' : 'running' } },
        spec: { containers: [{ name: 'web', image: `registry.example/storefront:${tag}` }] },
      },
    },
  },
];
