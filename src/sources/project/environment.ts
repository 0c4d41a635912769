// A project's components and parameters in one of its environments.

import { allOrProblems } from '../../base/async.ts';
import { describePlace, TrueupError, type Problem } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import type { Path } from '../../objects/data/path.ts';
import { isMap, own } from '../../objects/data/values.ts';
import { placeOf } from '../../objects/origin.ts';
import type { KubeObject } from '../../objects/types.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION } from '../../objects/well-known.ts';
import type { SourceContext } from '../context.ts';
import { concatenated } from '../inputs.ts';
import { mergeLayers, withSettings, type Layer, type Overrides } from '../params.ts';
import { loadPaths } from '../paths.ts';
import { lockFileOf, sourceOf, type Project } from './read.ts';

type Settings = NonNullable<Project['environments']>[string];

export class ProjectEnvironment {
  readonly project: Project;
  /** Undefined for the project's defaults alone. */
  readonly name: string | undefined;
  readonly settings: Settings;
  /** The components that are enabled. */
  readonly components: readonly string[];
  readonly #overrides: Overrides;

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
    this.#overrides = overrides;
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
          hint: 'an apply of the whole project prunes it',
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

  layersOf(component: string, cluster?: string): Layer[] {
    const { project, name: environment = '' } = this;
    const places: [string, string[]][] = [
      ['project', []],
      [`component ${component}`, ['components', component]],
      [`environment ${environment}`, ['environments', environment]],
      [`environment ${environment}, component ${component}`, ['environments', environment, 'components', component]],
      [`cluster ${cluster}`, ['environments', environment, 'clusters', cluster ?? '']],
    ];
    const layers = places.flatMap(([name, prefix]) => {
      const params = [...prefix, 'params'].reduce<unknown>(own, project);
      const placeOfParam = (path: Path) => describePlace(placeOf(project.origin, [...prefix, 'params', ...path]));
      return isMap(params) ? { name, params, placeOf: placeOfParam } : [];
    });
    return withSettings(layers, this.#overrides, component);
  }

  /** Renders the components concurrently, and reports the failures of all of them. */
  async render(
    components: readonly string[],
    shared: Omit<SourceContext, 'name' | 'params' | 'environment' | 'root'>,
    cluster?: string,
  ): Promise<object[]> {
    const { project, settings } = this;
    const objectsOf = async (names: readonly string[]): Promise<KubeObject[]> => {
      const lists = components.flatMap(
        (name, index) => (names.includes(name) && renderings[index]?.catch(() => [])) || [],
      );
      return (await Promise.all(lists)).flat() as KubeObject[];
    };
    const renderings: Promise<object[]>[] = components.map(async (name) => {
      const component = project.components[name] as Project['components'][string];
      const needs = this.#needsOf(name);
      const source = sourceOf(project, name);
      const context: SourceContext = {
        ...shared,
        name,
        environment: this.name ?? '',
        root: project.folder,
        lockFile: lockFileOf(project),
        params: mergeLayers(this.layersOf(name, cluster)),
        // Hooks that the run skips need not be refused.
        helm: { ...component.helm, ...(component.helm?.hooks === 'refuse' && shared.helm) },
        kustomize: { ...component.kustomize, ...shared.kustomize },
        earlierObjects: () => objectsOf(needs),
        annotations: {
          [COMPONENT_ANNOTATION]: name,
          ...(needs.length > 0 && { [COMPONENT_NEEDS_ANNOTATION]: needs.join(',') }),
        },
        restartOnConfigChange:
          component.restartOnConfigChange ?? settings.restartOnConfigChange ?? project.restartOnConfigChange,
      };
      if (typeof source === 'string') return loadPaths([source], context);
      return (await import('../charts/load.ts')).loadRemoteChart(source, context);
    });
    return concatenated(await allOrProblems(renderings));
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
