interface Params {
  tag?: string;
  replicas?: number;
}

export default ({ params: { tag = 'latest', replicas = 1 } }: { params: Params }) => {
  const labels = { app: 'web' };
  const container = {
    name: 'web',
    image: `registry.example/web:${tag}`,
    envFrom: [{ configMapRef: { name: 'cache' } }],
  };
  return [
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'web' },
      spec: {
        replicas,
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [container] } },
      },
    },
    { apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' }, spec: { selector: labels, ports: [{ port: 80 }] } },
  ];
};
