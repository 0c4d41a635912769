// A project's components and parameters in one of its environments.

import { allOrProblems } from '../../base/async.ts';
import { sortedUnique } from '../../base/collections.ts';
import { describeProblem, failOn, TrueupError, type Problem } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import type { Path } from '../../objects/data/path.ts';
import { placeOf } from '../../objects/origin.ts';
import type { KubeObject } from '../../objects/types.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION } from '../../objects/well-known.ts';
import { loadComponent, unusedParamWarnings, type LoadedComponent } from '../component.ts';
import type { SourceContext } from '../context.ts';
import { concatenated } from '../inputs.ts';
import { mergeLayers, type Layer, type Overrides } from '../params.ts';
import { loadPaths } from '../paths.ts';
import { ProjectLayers, type LayersContext } from './layers.ts';
import { lockFileOf, sourceOf, type Project } from './read.ts';

type Settings = NonNullable<Project['environments']>[string];
type Shared = Omit<SourceContext, 'name' | 'params' | 'environment' | 'root'>;

/** A rule, and where it is in the project. */
type Placed<List extends 'overrides' | 'ignore'> = { path: Path; rule: NonNullable<Project[List]>[number] };

export class ProjectEnvironment {
  readonly project: Project;
  /** Undefined for the project's defaults alone. */
  readonly name: string | undefined;
  readonly settings: Settings;
  /** The components that are enabled. */
  readonly components: readonly string[];
  readonly #layers: ProjectLayers;

  constructor(project: Project, name: string | undefined, overrides: Overrides = { files: [], settings: [] }) {
    const { components, environments = {} } = project;
    if (name !== undefined) mustBeOneOf(project, 'environment', name, Object.keys(environments));
    for (const { component } of overrides.settings)
      if (component) mustBeOneOf(project, 'component', component, Object.keys(components));
    this.project = project;
    this.name = name;
    this.settings = (name !== undefined && environments[name]) || {};
    this.components = Object.keys(components).filter(
      (key) => this.settings.components?.[key]?.enabled ?? components[key]?.enabled ?? true,
    );
    this.#layers = new ProjectLayers(project, name, overrides);
  }

  /** A problem at one of this environment's keys. */
  problemAt(key: keyof Settings, message: string, hint?: string): Problem {
    const place = placeOf(this.project.origin, ['environments', this.name ?? '', key]);
    return { code: 'InvalidProject', ...place, message, ...(hint && { hint }) };
  }

  /** The components that were asked for, or all. */
  select(wanted: readonly string[] | undefined): readonly string[] {
    for (const name of wanted ?? []) {
      mustBeOneOf(this.project, 'component', name, Object.keys(this.project.components));
      if (!this.components.includes(name))
        throw new TrueupError({
          code: 'ComponentDisabled',
          message: `the component ${name} is not enabled`,
          hint: "an apply of the whole project prunes the component's objects",
        });
    }
    return this.components.filter((name) => wanted?.includes(name) ?? true);
  }

  /** The components that were asked for, or all, whether or not they are enabled. */
  declared(wanted: readonly string[] | undefined): readonly string[] {
    const names = Object.keys(this.project.components);
    for (const name of wanted ?? []) mustBeOneOf(this.project, 'component', name, names);
    return wanted ?? names;
  }

  /** The namespaces that enabled components name as their own. */
  get namespaces(): string[] {
    return sortedUnique(this.components.flatMap((name) => this.#namespaceOf(name) ?? []));
  }

  /** The project's rules and then the environment's, but for the overrides that may differ within a fleet. */
  get rules(): { overrides: Placed<'overrides'>[]; ignore: Placed<'ignore'>[] } {
    const { project, settings, name = '' } = this;
    const placed = <Rule>(list: string, top: Rule[] = [], own: Rule[] = []): { path: Path; rule: Rule }[] => [
      ...top.map((rule, index) => ({ path: [list, index], rule })),
      ...own.map((rule, index) => ({ path: ['environments', name, list, index], rule })),
    ];
    return {
      overrides: placed('overrides', project.overrides, settings.clusters ? [] : settings.overrides),
      ignore: placed('ignore', project.ignore, settings.ignore),
    };
  }

  /** Whether an enabled component has `paramsFrom`. */
  get readsCluster(): boolean {
    return this.components.some((name) => this.#layers.readsCluster(name));
  }

  /** By component: its layers of parameters, weakest first. */
  layersOf(components: readonly string[], context: LayersContext, cluster?: string): Promise<Map<string, Layer[]>> {
    return this.#layers.read(components, context, cluster);
  }

  /** Renders the components concurrently, and reports the failures of all of them. */
  async render(components: readonly string[], shared: Shared, cluster?: string): Promise<object[]> {
    const layers = await this.layersOf(components, shared, cluster);
    const doubts = await this.#checkSchemas(layers, shared);
    const objectsOf = async (names: readonly string[]): Promise<KubeObject[]> => {
      const earlier = renderings.filter((_, index) => names.includes(components[index] as string));
      const results = await Promise.allSettled(earlier);
      return results.flatMap((result) => (result.status === 'fulfilled' ? (result.value.objects as KubeObject[]) : []));
    };
    const renderings: Promise<LoadedComponent>[] = components.map(async (name) =>
      this.#load(name, layers.get(name) ?? [], { ...shared, earlierObjects: () => objectsOf(this.#needsOf(name)) }),
    );
    const loaded = await allOrProblems(renderings);

    // An inherited parameter may be for a component that this run, or this environment, leaves out.
    const isJudged = ({ isOwn, name }: Layer): boolean =>
      isOwn ||
      components.length === (name === 'project' ? Object.keys(this.project.components) : this.components).length;
    const subjectOf = ({ message }: Problem): string => message.split(') ', 1)[0] ?? '';
    const unused = (await unusedParamWarnings(loaded, isJudged)).filter(
      (warning) => !doubts.some((doubt) => subjectOf(doubt) === subjectOf(warning)),
    );
    for (const warning of [...doubts, ...unused]) shared.onWarning?.(warning);
    return concatenated(loaded.map(({ objects }) => objects));
  }

  #load(name: string, layers: readonly Layer[], shared: Shared): Promise<LoadedComponent> {
    const { project, settings } = this;
    const component = project.components[name] as Project['components'][string];
    const needs = this.#needsOf(name);
    const source = sourceOf(project, name);
    const context = {
      ...shared,
      name,
      environment: this.name ?? '',
      root: project.folder,
      lockFile: lockFileOf(project),
      ownParams: mergeLayers(layers.filter(({ isOwn }) => isOwn)),
      // Hooks that the run skips need not be refused.
      helm: { ...component.helm, ...(component.helm?.hooks === 'refuse' && shared.helm) },
      kustomize: { ...component.kustomize, ...shared.kustomize },
      annotations: {
        [COMPONENT_ANNOTATION]: name,
        ...(needs.length > 0 && { [COMPONENT_NEEDS_ANNOTATION]: needs.join(',') }),
      },
      restartOnConfigChange:
        component.restartOnConfigChange ?? settings.restartOnConfigChange ?? project.restartOnConfigChange,
    };
    const load = async (own: SourceContext): Promise<object[]> =>
      typeof source === 'string'
        ? loadPaths([source], own)
        : (await import('../charts/load.ts')).loadRemoteChart(source, own);
    return loadComponent(
      { layers, namespace: this.#namespaceOf(name), substitute: component.substitute },
      context,
      load,
    );
  }

  /** Returns the warnings. Parameters that are rendered without their `paramsFrom` are not whole, and are not checked. */
  async #checkSchemas(layers: ReadonlyMap<string, Layer[]>, { access, paramsCluster }: Shared): Promise<Problem[]> {
    const { project } = this;
    const checked = [...layers].filter(
      ([name]) =>
        (project.paramsSchema ?? project.components[name]?.paramsSchema) &&
        (paramsCluster ?? !this.#layers.readsCluster(name)),
    );
    if (checked.length === 0) return [];
    const { checkParams } = await import('./params-schema.ts');
    const verdicts = await Promise.all(checked.map(([name, own]) => checkParams(project, name, own, access)));
    const distinct = (list: 'errors' | 'warnings'): Problem[] => [
      ...new Map(
        verdicts.flatMap((verdict) => verdict[list].map((one) => [describeProblem(one), one] as const)),
      ).values(),
    ];
    failOn(distinct('errors'));
    return distinct('warnings');
  }

  #namespaceOf(component: string): string | undefined {
    return this.settings.components?.[component]?.namespace ?? this.project.components[component]?.namespace;
  }

  /** Includes transitive dependencies, since a component in between may be unchanged or disabled. */
  #needsOf(component: string): string[] {
    const needs = new Set(this.project.components[component]?.dependsOn);
    for (const need of needs) for (const further of this.project.components[need]?.dependsOn ?? []) needs.add(further);
    return this.components.filter((name) => needs.has(name)).sort();
  }
}

function mustBeOneOf({ origin }: Project, what: string, name: string, names: readonly string[]): void {
  if (names.includes(name)) return;
  const hint = names.length > 0 ? `did you mean ${nearest(name, names)}? It has ${names.join(', ')}` : 'it has none';
  throw new TrueupError({ code: 'InvalidArgument', file: origin.file, message: `has no ${what} "${name}"`, hint });
}
