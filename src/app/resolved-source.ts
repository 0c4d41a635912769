// A source that has been resolved, and can be rendered. The rendering may happen in this process or in another.

import type { SourceContext } from '../sources/index.ts';
import type { ConnectedTarget } from './connect.ts';
import { renderApp } from './render.ts';
import type { AppEnv, AppSpec, Rendering } from './spec.ts';

export interface ResolvedSource {
  readonly env: AppEnv;
  readonly spec: AppSpec;
  readonly render: (connected: readonly ConnectedTarget[]) => Promise<Rendering>;
}

export function renderedHere(env: AppEnv, spec: AppSpec, context: Partial<SourceContext> = {}): ResolvedSource {
  return { env, spec, render: (connected) => renderApp(env, spec, connected, { context }) };
}
