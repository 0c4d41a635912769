// Programs that were right under the types of the first release, which knew no kind's fields. They must still compile.

import type { KubeObject, ModuleContext } from 'trueup';
import {
  defineController,
  defineDecorator,
  type ChildKind,
  type Controller,
  type ControllerOptions,
  type Desired,
  type HookRequest,
  type HookResult,
  type Kind,
  type Live,
  type ParentKind,
} from 'trueup/controller';
import { z } from 'zod';

const site = { apiVersion: 'example.com/v1', kind: 'Site' } as const;
const deployments = { apiVersion: 'apps/v1', kind: 'Deployment' } as const;
const services = { apiVersion: 'v1', kind: 'Service' } as const;
const secrets = { apiVersion: 'v1', kind: 'Secret' } as const;
const bindings = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'RoleBinding' } as const;
const metadata = { name: 'web' };

// Values that the compiler knows little about: widened, readonly, unknown, any, null.
export const loose = defineController({
  parent: site,
  children: { deployments, services, bindings },
  related: { secrets },
  sync({ parent, children, related }) {
    const port = { port: 80, protocol: 'TCP' };
    const labels: Record<string, string> = { app: 'web' };
    const args = ['--verbose'] as const;
    const fields: Record<string, unknown> = {};
    const password: string | undefined = related.secrets.db?.data?.password;
    const container = { name: 'web', args, env: [{ name: 'P', value: password }], resources: { limits: { cpu: 1 } } };
    const live = children.deployments.web;
    const ready = (live?.status?.readyReplicas as number | undefined) ?? 0;
    const conditions = (live?.status?.conditions ?? []) as { type: string; status: string }[];
    const spec: Record<string, unknown> = live?.spec ?? {};
    const template = live?.spec?.template as Record<string, unknown>;
    const whole: KubeObject | undefined = live;
    return {
      status: { ready, conditions, anything: [spec, whole] },
      children: [
        { ...services, metadata, spec: { ports: [port], selector: labels, clusterIP: null, type: '' } },
        { ...deployments, metadata, spec: { replicas: parent.spec?.replicas, template: parent.spec?.template } },
        { ...deployments, metadata, spec: { ...fields, template: { spec: { containers: [container] } } } },
        { ...deployments, metadata, spec: { template, selector: parent.spec?.selector as object } },
        {
          ...deployments,
          metadata,
          spec: { replicas: 1n, template: JSON.parse('{}'), paused: ready ? true : undefined },
        },
        { ...deployments, metadata, spec: fields },
        { ...bindings, metadata, roleRef: { kind: 'Role', name: 'reader' } },
        ...Object.values(children.services).flatMap((service) => service ?? []),
      ],
    };
  },
});

// Helpers that name the types.
function serviceFor(parent: Live<typeof site>): Desired<typeof services> {
  const port = { port: 80, protocol: 'TCP' };
  return { ...services, metadata, spec: { ports: [port], selector: parent.spec?.selector } };
}
type Request = HookRequest<typeof site, { services: typeof services }, {}>;
const sync = ({ parent }: Request): HookResult<typeof site, { services: typeof services }> => ({
  children: [serviceFor(parent)],
});
export const annotated: Controller = defineController({ parent: site, children: { services }, sync });
export const explicit = defineController<typeof site, { services: typeof services }, {}>({
  parent: site,
  children: { services },
  sync,
  finalize: async () => ({ children: [], finalized: true }),
});
export interface Labelled extends Desired<typeof services> {
  metadata: { name: string; labels: Record<string, string> };
}

// A test's stand-ins.
export const standIn: Live<typeof deployments> = { ...deployments, metadata, spec: { replicas: 2 }, status: {} };
export const anyKind: Live<Kind>[] = [standIn, { ...secrets, metadata, data: { a: 'b' } } as Live<typeof secrets>];

// Generic code.
export const read = <K extends Kind>(object: Live<K>) => [
  object.metadata.name,
  object.data?.key,
  object.spec,
  object.status,
  object.anything,
  object satisfies KubeObject,
];
export const cast = <K extends Kind, C extends Record<string, Kind>>(object: KubeObject) => [
  object as Live<K>,
  object as Live<C[keyof C]>,
  object as Live<typeof deployments>,
  object as Desired<typeof deployments>,
];
export const empty = <K extends Kind>({ apiVersion, kind }: K): Desired<K> => ({ apiVersion, kind, metadata });
export const withTimeout = <P extends ParentKind, C extends Record<string, ChildKind>, R extends Record<string, Kind>>(
  options: ControllerOptions<P, C, R>,
) => [defineController(options), defineController({ ...options, timeoutSeconds: 5 })];
export const exposing = <P extends ParentKind, Port extends number>(parent: P, port: Port) =>
  defineDecorator({
    name: 'expose',
    parent,
    children: { services },
    sync: () => ({ children: [{ ...services, metadata, spec: { ports: [{ port }] } }] }),
  });

// A schema says what a built-in kind has, as for a field of a later Kubernetes.
export const ownSchema = defineController({
  parent: { ...site, spec: z.object({ size: z.int().default(1) }), status: z.object({ size: z.int() }) },
  children: {
    deployments: { ...deployments, spec: z.object({ later: z.int() }), status: z.object({ seen: z.int() }) },
  },
  async sync({ parent, children }) {
    const size: number = children.deployments.web?.status?.seen ?? parent.spec.size;
    return { status: { size }, children: [{ ...deployments, metadata, spec: { later: size } }] };
  },
});

// Kinds that are not literals, and a built-in parent.
const widened: Kind = deployments;
export const decorator = defineDecorator({
  name: 'labels',
  parent: deployments,
  children: { widened },
  sync({ parent }) {
    if (!parent.spec?.replicas) return {};
    return { labels: { seen: 'true' }, children: [{ apiVersion: 'v1', kind: 'Any', metadata, field: 1 }] };
  },
});

export default ({ env }: ModuleContext): KubeObject[] => [{ ...services, metadata, anything: env }];

// Lists that are written in place, where a schema has them as mutable.
const lists = z.object({ conditions: z.array(z.object({ type: z.string(), ports: z.array(z.int()) })) });
export const listing = defineController({
  parent: { ...site, status: lists },
  children: { deployments: { ...deployments, spec: lists } },
  sync: ({ parent }) => ({
    children: [{ ...deployments, metadata, spec: { conditions: [{ type: parent.kind, ports: [1] }] } }],
    status: { conditions: [{ type: parent.kind, ports: [] }] },
  }),
});
export const listingDecorator = defineDecorator({
  name: 'listing',
  parent: { ...site, status: lists },
  sync: async () => ({ status: { conditions: [{ type: 'Ready', ports: [1] }] } }),
  finalize: () => ({ finalized: true, status: { conditions: [] } }),
});
