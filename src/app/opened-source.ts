// A source whose files are ready to be read: local ones, or a checkout of a git repository.

import type { Signers } from '../sources/index.ts';
import type { ResolveOptions } from './resolve.ts';
import type { AppEnv } from './spec.ts';

export interface GitOptions {
  readonly url: string;
  /** A branch, a tag, a commit or a range of versions. The default is HEAD. */
  readonly ref?: string | undefined;
  /** The folder of the repository that the other paths are relative to. */
  readonly path?: string | undefined;
  /** Whether the repository may hold code, such as TypeScript or Jsonnet, that this process then runs. */
  readonly allowCode?: boolean | undefined;
  /** The URLs at or below which it may take charts, even if it may hold no code. */
  readonly chartRepositories?: readonly string[] | undefined;
  readonly signers?: Signers | undefined;
}

export interface SourceRequest extends ResolveOptions {
  readonly git?: GitOptions | undefined;
}

export type SourceEnv = Pick<AppEnv, 'signal' | 'variables' | 'onWarning'>;

export interface OpenedSource {
  readonly options: ResolveOptions;
  /** To be laid over the `AppEnv` with which the source is rendered. */
  readonly env: Partial<Pick<AppEnv, 'checkout' | 'tree' | 'onWarning'>>;
}
