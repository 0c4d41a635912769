// What a command is about: which app, in which cluster, from which source. Flags say it, or a project does.

import { TrueupError, type Problem } from '../../base/errors.ts';
import { capabilitiesOf, type Capabilities } from '../../kube/capabilities.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { DocumentLookup } from '../../objects/document-cache.ts';
import { own } from '../../objects/data/values.ts';
import type { SourceContext } from '../../sources/context.ts';
import { mergeLayers, parseSetting, withSettings, type Overrides } from '../../sources/params.ts';
import { isKustomization, loadPaths } from '../../sources/paths.ts';
import type { ProjectEnvironment } from '../../sources/project/environment.ts';
import { readValues } from '../../sources/values-file.ts';
import type { SourceFlags, AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';

export interface RenderOptions {
  /** Undefined for no cluster. */
  readonly capabilities?: () => Promise<Capabilities | undefined>;
  readonly namespace: string | undefined;
  readonly documentLookup?: Promise<DocumentLookup | undefined>;
  /** The default is those of `-c`, or all. */
  readonly components?: readonly string[] | undefined;
  /** In a fleet: whose parameters to add. */
  readonly cluster?: string;
  readonly context?: Partial<SourceContext>;
}

const FLEET_FLAGS = Object.entries({ cluster: '--cluster', removeFrom: '--remove-from', forget: '--forget' });

export class Subject {
  readonly environment: ProjectEnvironment | undefined;
  readonly #session: Session;
  readonly #flags: AppFlags & SourceFlags;
  readonly #overrides: Overrides;

  private constructor(
    session: Session,
    flags: AppFlags & SourceFlags,
    overrides: Overrides,
    environment: ProjectEnvironment | undefined,
  ) {
    this.#overrides = overrides;
    this.#session = session;
    this.#flags = flags;
    this.environment = environment;
  }

  /** A project is looked for only if the flags leave something open. */
  static async of(session: Session, flags: AppFlags & SourceFlags, needs: 'app' | 'source'): Promise<Subject> {
    const hasPaths = Boolean(flags.filename ?? flags.kustomize);
    const namesProject = Boolean(flags.project ?? flags.env ?? flags.component);
    if (hasPaths && namesProject) {
      throw new TrueupError({
        message: '-f and -k cannot be used with a project',
        hint: 'the rest of the project would be pruned; -c applies one component',
      });
    }
    const [, fleetFlag] = FLEET_FLAGS.find(([name]) => own(flags, name) !== undefined) ?? [];
    const notAFleet = (): TrueupError => new TrueupError(`${fleetFlag} needs an environment that has clusters`);
    if (fleetFlag && !flags.env) throw notAFleet();
    const overrides = {
      files: await Promise.all((flags.values ?? []).map(readValues)),
      settings: (flags.set ?? []).map(parseSetting),
    };
    if (hasPaths || (needs === 'app' && flags.app && !namesProject))
      return new Subject(session, flags, overrides, undefined);

    const [{ findProject }, { ProjectEnvironment }] = await Promise.all([
      import('../../sources/project/read.ts'),
      import('../../sources/project/environment.ts'),
    ]);
    const project = await findProject(flags.project);
    if (!project) {
      const hint = `pass ${needs === 'app' ? '-a NAME' : '-f PATH'}, or start a project with \`trueup init\``;
      throw new TrueupError({
        message: `no ${needs} is named, and there is no trueup.yaml in this folder or above it`,
        hint,
      });
    }
    const subject = new Subject(session, flags, overrides, new ProjectEnvironment(project, flags.env, overrides));
    if (fleetFlag && !subject.isFleet) throw notAFleet();
    return subject;
  }

  get isFleet(): boolean {
    return this.environment?.settings.clusters !== undefined;
  }

  get app(): string {
    const name = this.#flags.app ?? this.environment?.project.name;
    if (!name) throw new TrueupError({ message: 'the app needs a name', hint: 'pass -a NAME' });
    return name;
  }

  get namespace(): string | undefined {
    return this.#agreed('namespace');
  }

  /** Connects, and opens the output with where it has led. */
  async open(): Promise<{ cluster: Cluster; app: string; namespace: string }> {
    const { app, environment } = this;
    this.#checkEnvironmentIsChosen();
    const cluster = await this.connect();
    const namespace = this.namespace ?? cluster.namespace;
    this.#session.announce(
      cluster,
      `app ${app} in namespace ${namespace}${environment?.name ? `, environment ${environment.name}` : ''}`,
    );
    this.#session.report({ app, namespace, environment: environment?.name });
    return { cluster, app, namespace };
  }

  async connect(): Promise<Cluster> {
    const { environment } = this;
    const { context: flag, inCluster } = this.#flags;
    // A pinned server is the stronger guard, so it lets a machine have its own name for the context.
    const context = inCluster
      ? flag
      : environment?.settings.server
        ? (flag ?? environment.settings.context)
        : this.#agreed('context');
    const cluster = await this.#session.connect({ ...this.#flags, context });
    this.#checkServer(cluster);
    return cluster;
  }

  /** For a project that is read again: it must not have come to mean another app, or another cluster. */
  checkLeadsTo(cluster: Cluster, app: { name: string; namespace: string }): void {
    this.#checkEnvironmentIsChosen();
    this.#checkServer(cluster);
    const { context = cluster.context, server } = this.environment?.settings ?? {};
    const isElsewhere = context !== cluster.context && !server && !this.#flags.inCluster;
    if (!isElsewhere && this.app === app.name && (this.namespace ?? app.namespace) === app.namespace) return;
    const message = `no longer names the app ${app.name} in the namespace ${app.namespace} of ${cluster.context}`;
    throw new TrueupError({
      file: this.environment?.project.origin.file,
      message,
      hint: 'to move the app, start the sync again',
    });
  }

  #checkServer(cluster: Cluster): void {
    const { environment } = this;
    const pinned = this.#flags.inCluster ? undefined : environment?.settings.server;
    if (!environment || !pinned || new URL(pinned).href.replace(/\/+$/, '') === cluster.server) return;
    const message = `the environment ${environment.name} is pinned to ${pinned}, but the context ${cluster.context} leads to ${cluster.server}`;
    throw new TrueupError(environment.problemAt('server', message, 'correct the kubeconfig, or the project'));
  }

  #checkEnvironmentIsChosen(): void {
    const { environment } = this;
    const names = Object.keys(environment?.project.environments ?? {});
    if (!environment || environment.name !== undefined || names.length === 0) return;
    throw new TrueupError({
      file: environment.project.origin.file,
      message: 'has environments, so one must be chosen',
      hint: `pass -e with one of: ${names.join(', ')}`,
    });
  }

  render({
    capabilities = async () => undefined,
    namespace = 'default',
    documentLookup,
    components,
    cluster,
    context,
  }: RenderOptions): Promise<object[]> {
    const { filename = [], kustomize = [], component, skipHooks, app = 'app' } = this.#flags;
    const session = this.#session;
    let asked: Promise<Capabilities | undefined> | undefined;
    const shared = {
      namespace,
      documentLookup,
      capabilities: () => (asked ??= capabilities()),
      helm: { hooks: skipHooks ? ('skip' as const) : undefined },
      env: session.io.env,
      stdin: filename.includes('-') ? session.io.stdin : undefined,
      signal: session.signal,
      onWarning: (warning: Problem) => session.warn(warning),
      ...context,
    };
    if (this.environment)
      return this.environment.render(components ?? this.environment.select(component), shared, cluster);

    const stray = kustomize.find((folder) => !isKustomization(folder));
    if (stray) throw new TrueupError({ file: stray, message: 'is not a folder with a kustomization.yaml' });
    if (this.#overrides.settings.some((setting) => setting.component))
      throw new TrueupError('--set COMPONENT:KEY needs a project');
    return loadPaths([...filename, ...kustomize], {
      root: '.',
      ...shared,
      name: app,
      environment: '',
      params: mergeLayers(withSettings([], this.#overrides)),
    });
  }

  capabilitiesOf(cluster: Cluster): Promise<Capabilities> {
    return capabilitiesOf(cluster.client.with({ signal: this.#session.signal }));
  }

  /** A flag may fill in what the environment leaves open, but not send it somewhere else. */
  #agreed(key: 'context' | 'namespace'): string | undefined {
    const [flag, setting] = [this.#flags[key], this.environment?.settings[key]];
    if (!this.environment || !flag || !setting || flag === setting) return flag ?? setting;
    throw new TrueupError(
      this.environment.problemAt(
        key,
        `the environment ${this.environment.name} has the ${key} ${setting}, but --${key} says ${flag}`,
        'leave the flag out',
      ),
    );
  }
}
