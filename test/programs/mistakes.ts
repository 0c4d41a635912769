// Each statement after a comment `error: TEXT` must fail with that text, and nothing else may fail.

import type { Kinds, KnownObject, KubeObject, LiveKinds } from 'trueup';
import { defineController, defineDecorator, type Desired, type Live } from 'trueup/controller';

const parent = { apiVersion: 'example.com/v1', kind: 'Site' } as const;
const deployments = { apiVersion: 'apps/v1', kind: 'Deployment' } as const;
const services = { apiVersion: 'v1', kind: 'Service' } as const;
const configMaps = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
const children = { deployments, services, configMaps };
const metadata = { name: 'web' };
const template = { spec: { containers: [{ name: 'web' }] } };

const web: Kinds['apps/v1']['Deployment'] = { ...deployments, metadata, spec: { selector: {}, template } };
export const right = defineController({ parent, children, sync: () => ({ children: [web] }) });
export const asObjects: KubeObject[] = [web];
export const module = (): KnownObject[] => [
  web,
  { ...services, metadata, spec: { ports: [{ port: 80, targetPort: 'http' }] } },
];
export const limit = (pod: LiveKinds['v1']['Pod']): string | undefined =>
  pod.spec?.containers[0]?.resources?.limits?.cpu;
export const ready = (live: Live<typeof deployments>): number | undefined => live.status?.readyReplicas;

// error: 'replcas' does not exist in type 'DeploymentSpec'. Did you mean to write 'replicas'?
export const misspelt = (): KnownObject[] => [
  { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { replcas: 1, selector: {}, template } },
];

// error: Did you mean '"Deployment"'?
export const misspeltKind = (): KnownObject[] => [{ apiVersion: 'apps/v1', kind: 'Deploymnet', metadata }];

// error: Property 'selector' is missing
export const incomplete: Kinds['apps/v1']['Deployment'] = { ...deployments, metadata, spec: { template } };

// error: Did you mean '"NodePort"'?
export const notInEnum: Kinds['v1']['Service'] = { ...services, metadata, spec: { type: 'Nodeport' } };

// error: Property 'name' is missing
export const nameless: Kinds['v1']['Service'] = { ...services, metadata: {} };

// error: Did you mean 'readyReplicas'?
export const misread = (live: Live<typeof deployments>) => live.status?.readyReplica;

// error: Did you mean to write 'replicas'?
export const helper = (): Desired<typeof deployments> => ({ ...deployments, metadata, spec: { replcas: 1 } });

// error: Deployment.spec.replcas is not a field
export const child = defineController({
  parent,
  children: { deployments: { apiVersion: 'apps/v1', kind: 'Deployment' } },
  sync({ parent: { metadata } }) {
    const spec = { replcas: 1, selector: {}, template };
    return { children: [{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: metadata.name }, spec }] };
  },
});

// error: Deployment.spec.template.spec.containers[].imgae is not a field
export const deep = defineController({
  parent,
  children,
  async sync(request) {
    if (request.signal.aborted) return { children: [] };
    const containers = ['a', 'b'].map((name) => ({ name, imgae: name }));
    return {
      children: [web, { ...deployments, metadata, spec: { selector: {}, template: { spec: { containers } } } }],
    };
  },
});

// error: ConfigMap.dta is not a field
export const topLevel = defineDecorator({
  name: 'a',
  parent,
  children,
  sync: () => ({ children: [{ ...configMaps, metadata, dta: {} }] }),
});

// error: ConfigMap.data.size cannot be a number
export const wrongType = defineController({
  parent,
  children,
  sync: () => ({ children: [] }),
  finalize: () => ({ children: [{ ...configMaps, metadata, data: { size: 1 } }] }),
});

// error: Service.spec.ports[].protocol cannot be 'tcp'
export const wrongValue = defineController({
  parent,
  children,
  async sync({ parent: { metadata } }) {
    return { children: [{ ...services, metadata, spec: { ports: [{ port: 80, protocol: 'tcp' }] } }] };
  },
});

// error: Service.spec.ports cannot be an object
export const wrongShape = defineController({
  parent,
  children,
  sync: () => ({ children: ['a'].map((name) => ({ ...services, metadata: { name }, spec: { ports: { port: 80 } } })) }),
});

// error: Property 'dta' does not exist
export const related = defineController({
  parent,
  related: { configMaps },
  sync: ({ related }) => ({ children: [], status: { seen: related.configMaps.a?.dta } }),
});
