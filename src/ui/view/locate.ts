// From an app's ID to its clusters: by its App, by the project, or by its parent Secret.

import {
  connectApp,
  recordedFleet,
  resolveApp,
  type AppEnv,
  type AppSpec,
  type ConnectedApp,
} from '../../app/index.ts';
import { listSome } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { appNamed, fleetMembershipOf, policyOf, type FleetMembership, type Policy } from '../../engine/index.ts';
import { tolerate } from '../../kube/api-error.ts';
import { APPS } from '../../kube/resource.ts';
import { checkName } from '../../objects/identity.ts';
import { appOf, type AppObject } from '../../server/index.ts';
import { loadProjects } from '../../sources/index.ts';
import type { SessionDocument } from '../api/types.ts';
import type { UiOptions } from '../options.ts';
import type { ClusterView } from './cluster-view.ts';
import type { Viewer } from './viewers.ts';

/** No namespace or environment can have these names. */
const [PROJECT, NO_ENVIRONMENT] = ['_project', '_'];

export interface LocatedApp {
  readonly id: string;
  readonly spec: AppSpec;
  readonly appObject?: AppObject;
  /** The app is an environment of the local project, so its source can be planned. */
  readonly isProject?: true;
  readonly policy: Policy;
  /** Added to every answer about the app. */
  readonly warning?: Problem | undefined;
  /** The cluster that the request is about, in which its App is. */
  readonly home: ClusterView;
  /** By a target's context. */
  readonly viewOf: (context: string | undefined) => Promise<ClusterView>;
}

export interface AppAddress {
  readonly context: string | undefined;
  readonly namespace: string;
  readonly name: string;
}

export async function locateApp(viewer: Viewer, { context, namespace, name }: AppAddress): Promise<LocatedApp> {
  const home = await viewer.view(context);
  const common = { id: `${namespace}/${name}`, home, viewOf: (own: string | undefined) => viewer.view(own ?? context) };
  if (namespace === PROJECT) return { ...common, ...(await locateEnvironment(viewer.options, name)) };

  const app = appNamed(checkName(name.replace(/^trueup\./, ''), 'an app'), namespace);
  const appObject = (name === app.name ? await home.cached.client.get(APPS, app).catch(tolerate(403)) : undefined) as
    | AppObject
    | undefined;
  if (appObject) {
    const spec = await resolveApp(appOf(appObject), 'inspect');
    const { clusters = [] } = appObject.status ?? {};
    const located = { ...common, spec, appObject, policy: policyOf(appObject.spec) };
    if (!appObject.spec.kubeConfig) return located;
    const targets = clusters.map((one) => ({ ...one, context: one.context }));
    const viewOf: LocatedApp['viewOf'] = (own) => viewer.remoteView(home, appObject, own);
    if (targets.length === 0) return { ...located, viewOf };
    // An environment that has only a context is recorded as one cluster with no name, and is no fleet.
    return { ...located, spec: targets[0]?.name ? recordedFleet(spec, targets) : { ...spec, targets }, viewOf };
  }

  const spec = await resolveApp({ app: app.name, namespace }, 'inspect');
  const members = fleetMembershipOf((await home.parentOf(app))?.metadata);
  // A context's name means something only in the kubeconfig of whoever applied the fleet, or in one like it.
  const isAtHand =
    members.some((one) => one.server === home.direct.server && one.namespace === namespace) &&
    members.every((one) => viewer.options.contexts?.names.includes(one.context));
  if (!isAtHand) return { ...common, spec, policy: policyOf(), warning: partOfFleet(members) };
  const viewOf: LocatedApp['viewOf'] = async (own) => {
    const view = await viewer.view(own);
    const moved = members.find((one) => one.context === own && one.server !== view.direct.server);
    if (!moved) return view;
    throw new TrueupError({ code: 'WrongCluster', message: `the context ${own} no longer leads to ${moved.server}` });
  };
  const targets = members.map((one) => ({ ...one, server: undefined }));
  return { ...common, spec: recordedFleet(spec, targets), policy: policyOf(), viewOf };
}

function partOfFleet(members: FleetMembership): Problem | undefined {
  if (members.length < 2) return undefined;
  return {
    code: 'PartOfFleet',
    message: `the app is a fleet of ${listSome(members.map(({ name }) => name))}, and only this cluster is shown and acted on`,
    hint: "`trueup ui` shows them all, with a kubeconfig that has the fleet's contexts",
  };
}

/** The project is read for each request, so that an edit shows without a restart. */
async function locateEnvironment(
  { project, namespace, signal }: UiOptions,
  name: string,
): Promise<Pick<LocatedApp, 'spec' | 'policy' | 'isProject'>> {
  const known = (await describeProject(project))?.environments.find(({ id }) => id === `${PROJECT}/${name}`);
  if (!project || !known) throw new TrueupError({ code: 'NotFound', message: `there is no environment "${name}"` });
  const environment = name === NO_ENVIRONMENT ? undefined : name;
  const decryption = { env: project.variables, signal };
  const spec = await resolveApp({ project: project.path, environment, namespace, decryption }, 'apply');
  return { spec, policy: project.policy, isProject: true };
}

export async function describeProject(options: UiOptions['project']): Promise<SessionDocument['project']> {
  const project = options && (await (await loadProjects()).findProject(options.path));
  if (!project) return undefined;
  const environments = Object.entries(project.environments ?? {}).map(([name, settings]) => ({
    name,
    id: `${PROJECT}/${name}`,
    isFleet: Boolean(settings?.clusters),
  }));
  const only = { name: 'default', id: `${PROJECT}/${NO_ENVIRONMENT}`, isFleet: false };
  return { name: project.name, environments: environments.length > 0 ? environments : [only] };
}

/** Cached reads are repeated at every change, so they do not wait again for a cluster that has just failed to answer. */
export async function connectTo(
  { spec, viewOf }: LocatedApp,
  reads: 'cached' | 'direct',
  env: Omit<AppEnv, 'connect'>,
): Promise<ConnectedApp> {
  if (reads === 'direct')
    return connectApp({ ...env, connect: async (context) => (await viewOf(context)).direct }, spec);
  const asked = new Map<string | undefined, ClusterView>();
  const connect: AppEnv['connect'] = async (context) => {
    const view = await viewOf(context);
    if (spec.fleet) view.outage.throwIfLasting();
    asked.set(context, view);
    return view.cached;
  };
  const app = await connectApp({ ...env, connect }, spec);
  for (const { target, reason } of app.unreachable) asked.get(target.context)?.outage.note(reason);
  return app;
}
