// A project's environment as a fleet.

import { getOrSet, listSome, plural } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { isSelected, type ComponentSelection } from '../../engine/plan/selection.ts';
import {
  checkFleet,
  membersNamed,
  connectTargets,
  type Fleet,
  type Target,
  type ConnectedTarget,
  type UnreachableTarget,
} from '../../app/connect.ts';
import { needsPresence } from '../../placement/place.ts';
import { renderFleet, type FleetRendering, type FleetSource, type RenderOptions } from '../../app/render-fleet.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { placeOf } from '../../objects/origin.ts';
import type { SourceContext } from '../../sources/context.ts';
import type { ProjectEnvironment } from '../../sources/project/environment.ts';
import type { SourceFlags, AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import type { Subject } from './subject.ts';

/** Each cluster's objects, and with `-c` what the engine must know of the other components. */
export interface Shares extends FleetRendering {
  readonly selectionOf: (cluster: string) => ComponentSelection | undefined;
}

export class FleetSubject {
  readonly fleet: Fleet;
  readonly environment: ProjectEnvironment;
  /** Those that `--cluster` names, or all. */
  readonly selected: readonly Target[];
  readonly #session: Session;
  readonly #subject: Subject;
  readonly #flags: AppFlags & SourceFlags;

  /** `connections` outlasts one reading of the project. */
  constructor(
    session: Session,
    subject: Subject,
    flags: AppFlags & SourceFlags,
    connections = new Map<string, Promise<Cluster>>(),
  ) {
    const environment = subject.environment as ProjectEnvironment;
    const { clusters = {}, placement, overrides, rollout } = environment.settings;
    const { namespace } = subject;
    if ((flags.context ?? flags.inCluster) && flags.cluster?.length !== 1)
      throw new TrueupError({
        message: `the environment ${environment.name} has clusters, each with a context of its own`,
        hint: 'pick among them with --cluster',
      });
    const members = Object.entries(clusters).map(([name, settings]): Target => {
      const member = {
        ...settings,
        name,
        context: settings.context ?? name,
        namespace: settings.namespace ?? namespace,
      };
      if (!flags.cluster?.includes(name)) return member;
      if (flags.inCluster) return { ...member, context: flags.context ?? '', server: undefined };
      // As for one cluster: a pinned server is the stronger guard, so it lets a machine have its own name for the context.
      if (!flags.context || flags.context === member.context || member.server)
        return { ...member, context: flags.context ?? member.context };
      throw new TrueupError(
        `the cluster ${name} has the context ${member.context}, but --context says ${flags.context}`,
      );
    });
    this.fleet = {
      app: subject.app,
      members,
      placement,
      overrides,
      waves: rollout?.waves,
      placeOf: (path) => placeOf(environment.project.origin, ['environments', environment.name ?? '', ...path]),
      connect: (context) =>
        getOrSet(connections, context, () =>
          session.open({ ...flags, context: context || undefined }).catch((error: unknown) => {
            connections.delete(context);
            throw error;
          }),
        ),
    };
    checkFleet(this.fleet);
    this.environment = environment;
    this.selected = membersNamed(this.fleet, flags.cluster);
    this.#session = session;
    this.#subject = subject;
    this.#flags = flags;
  }

  /** Whether what one cluster gets can depend on what another has. */
  get needsEveryone(): boolean {
    const { members, placement = [] } = this.fleet;
    return !this.#flags.inCluster && placement.some((rule) => members.some((member) => needsPresence(rule, member)));
  }

  /** Gets in touch with the selected clusters, and opens the output. `informants` are also those that placement asks. */
  async open(): Promise<{
    reached: ConnectedTarget[];
    unreachable: UnreachableTarget[];
    informants: ConnectedTarget[];
  }> {
    const { fleet, selected, environment } = this;
    const session = this.#session;
    const count =
      selected.length < fleet.members.length
        ? `${selected.length} of ${plural(fleet.members.length, 'cluster')}`
        : plural(selected.length, 'cluster');
    session.heading([
      ['bold', environment.name ?? ''],
      [
        'dim',
        ` (${count}: ${listSome(
          selected.map(({ name }) => name),
          6,
        )})`,
      ],
      `: app ${fleet.app}`,
    ]);
    session.report({ app: fleet.app, environment: environment.name });
    const all = await connectTargets(fleet, this.needsEveryone ? fleet.members : selected, session.signal);
    const isSelectedOne = ({ target: member }: ConnectedTarget | UnreachableTarget): boolean =>
      selected.includes(member);
    return {
      reached: all.reached.filter(isSelectedOne),
      unreachable: all.unreachable.filter(isSelectedOne),
      informants: all.reached,
    };
  }

  /** Placement needs every component, even with `-c`: a Secret of one may follow a workload of another. */
  async render(options: RenderOptions & { context?: Partial<SourceContext> }): Promise<Shares> {
    const { environment } = this;
    const components = this.#flags.component && environment.select(this.#flags.component);
    const reusable = new Map<string, Promise<object[]>>();
    const source: FleetSource = {
      paramsOf: ({ name }) => environment.settings.clusters?.[name]?.params ?? {},
      render: ({ name: cluster }, namespace, capabilities) =>
        this.#subject.render({
          namespace,
          capabilities,
          cluster,
          components: environment.components,
          context: { ...options.context, reusable },
        }),
    };
    const rendering = await renderFleet(this.fleet, source, options);
    if (!components) return { ...rendering, selectionOf: () => undefined };
    const part = (cluster: string, isWanted: boolean) =>
      (rendering.objects.get(cluster) ?? []).filter((object) => isSelected(object, components) === isWanted);
    // A workload of another component, which this run leaves as it is, may still be using these.
    const spared = (cluster: string) =>
      (rendering.objects.get(cluster)?.length &&
        components.length < environment.components.length &&
        rendering.unneeded.get(cluster)) ||
      [];
    return {
      ...rendering,
      objects: new Map([...rendering.objects.keys()].map((cluster) => [cluster, part(cluster, true)])),
      selectionOf: (cluster) => ({
        components,
        declaredElsewhere: async () => [...part(cluster, false), ...spared(cluster)],
      }),
    };
  }
}
