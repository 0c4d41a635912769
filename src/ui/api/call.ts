// What a route is given.

import type { AppEnv, ConnectedApp } from '../../app/index.ts';
import { describeProblem, type Problem } from '../../base/errors.ts';
import { API_VERSION } from '../../base/formats.ts';
import { connectTo, locateApp, type AppAddress, type LocatedApp } from '../view/locate.ts';
import type { Viewer } from '../view/viewers.ts';
import type { Document } from './types.ts';

export interface ApiCaller {
  readonly viewer: Viewer;
  readonly user: string;
  /** The key for the IDs of plans. Every replica has the same key. */
  readonly salt: string;
  readonly address: AppAddress;
  readonly signal: AbortSignal;
}

/** One call of a route. It collects the warnings for the answer. */
export class Call {
  readonly caller: ApiCaller;
  readonly #warnings = new Map<string, Problem>();

  constructor(caller: ApiCaller) {
    this.caller = caller;
  }

  get env(): Omit<AppEnv, 'connect'> {
    const { signal, viewer } = this.caller;
    return { signal, variables: viewer.options.project?.variables ?? {}, onWarning: (warning) => this.warn(warning) };
  }

  get warnings(): Problem[] {
    return this.reword([...this.#warnings.values()]);
  }

  warn(warning: Problem): void {
    this.#warnings.set(describeProblem(warning), warning);
  }

  reword(problems: readonly Problem[]): Problem[] {
    return [...this.caller.viewer.options.reword({ problems }).problems];
  }

  async locate(): Promise<LocatedApp> {
    const located = await locateApp(this.caller.viewer, this.caller.address);
    if (located.warning) this.warn(located.warning);
    return located;
  }

  async connect(reads: 'cached' | 'direct'): Promise<{ located: LocatedApp; app: ConnectedApp }> {
    const located = await this.locate();
    return { located, app: await connectTo(located, reads, this.env) };
  }

  document<Kind extends string, Fields extends object>(
    kind: Kind,
    fields: Fields,
    errors: readonly Problem[] = [],
  ): Document<Kind> & Fields {
    return { apiVersion: API_VERSION, kind, ...fields, warnings: this.warnings, errors: this.reword(errors) };
  }
}
