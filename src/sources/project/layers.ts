// The layers of a component's parameters: from each level of the project, and from the files and objects that it names.

import { allOrProblems } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import { describePlace } from '../../base/errors.ts';
import type { Path } from '../../objects/data/path.ts';
import { own } from '../../objects/data/values.ts';
import { placeOf } from '../../objects/origin.ts';
import type { ProgramContext, SourceContext } from '../context.ts';
import { withSettings, type Layer, type Overrides } from '../params.ts';
import { problemFactory } from '../schema-problems.ts';
import { readValues } from '../values-file.ts';
import { fileIn, type Project } from './read.ts';

export type LayersContext = ProgramContext & Pick<SourceContext, 'paramsCluster' | 'onParamsRead'>;

interface Level extends Pick<Project, 'paramsFrom' | 'valuesFiles' | 'params'> {
  readonly name: string;
  /** Where it is in the project. */
  readonly path: readonly string[];
  readonly isOwn: boolean;
}

export class ProjectLayers {
  readonly #project: Project;
  readonly #environment: string;
  readonly #overrides: Overrides;
  /** A file is decrypted once, for all components and clusters. */
  readonly #files = new Map<string, Promise<Layer>>();

  constructor(project: Project, environment: string | undefined, overrides: Overrides) {
    this.#project = project;
    this.#environment = environment ?? '';
    this.#overrides = overrides;
  }

  readsCluster(component: string): boolean {
    return this.#levelsOf(component).some(({ paramsFrom = [] }) => paramsFrom.length > 0);
  }

  async read(components: readonly string[], context: LayersContext, cluster?: string): Promise<Map<string, Layer[]>> {
    const levels = new Map(components.flatMap((name) => this.#levelsOf(name, cluster).map((one) => [one.name, one])));
    const reading = [...levels].map(async ([name, level]) => [name, await this.#layersIn(level, context)] as const);
    const byLevel = new Map(await allOrProblems(reading));
    const layersOf = (component: string): Layer[] =>
      this.#levelsOf(component, cluster).flatMap(({ name }) => byLevel.get(name) ?? []);
    return new Map(components.map((name) => [name, withSettings(layersOf(name), this.#overrides, name)]));
  }

  #levelsOf(component: string, cluster = ''): Level[] {
    const environment = this.#environment;
    const levels: [string, string[], boolean][] = [
      ['project', [], false],
      [`component ${component}`, ['components', component], true],
      [`environment ${environment}`, ['environments', environment], false],
      [
        `environment ${environment}, component ${component}`,
        ['environments', environment, 'components', component],
        true,
      ],
      [`cluster ${cluster}`, ['environments', environment, 'clusters', cluster], false],
    ];
    return levels.map(([name, path, isOwn]) => {
      const { paramsFrom, valuesFiles, params } = (path.reduce<unknown>(own, this.#project) ?? {}) as Partial<Level>;
      return { name, path, isOwn, paramsFrom, valuesFiles, params };
    });
  }

  async #layersIn(level: Level, context: LayersContext): Promise<Layer[]> {
    const { name, path, isOwn, paramsFrom = [], valuesFiles = [], params } = level;
    const { paramsCluster, access, onWarning } = context;
    const project = this.#project;
    const fromCluster = paramsFrom.map(async (source, index): Promise<Omit<Layer, 'name'>> => {
      const problem = (message: string, hint?: string, code = 'ParamsUnavailable') =>
        problemFactory(project.origin, code)([...path, 'paramsFrom', index], message, hint);
      if (paramsCluster) {
        if (source.kind === 'Secret' && ![undefined, paramsCluster.namespace].includes(source.namespace))
          access?.run(project.origin.file, "it reads a Secret outside the app's namespace");
        return (await import('./params-from.ts')).readParamsFrom(source, paramsCluster, context, problem);
      }
      onWarning?.(problem('is left out, since there is no cluster to read it from', undefined, 'RenderedOffline'));
      return { params: {} };
    });
    const fromFiles = valuesFiles.map(async (given) => {
      const file = fileIn(project, given);
      access?.read(file);
      return getOrSet(this.#files, file, () => readValues(file, context));
    });
    const placeOfParam = (inner: Path) => describePlace(placeOf(project.origin, [...path, 'params', ...inner]));
    const layers = [
      ...(await allOrProblems([...fromCluster, ...fromFiles])),
      ...(params ? [{ params, placeOf: placeOfParam }] : []),
    ];
    return layers.map((layer) => ({ ...layer, name, isOwn }));
  }
}
