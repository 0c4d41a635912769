import type { Environment } from '../base/programs.ts';
import type { AllowedHosts } from './hosts.ts';

export const SERVER_NAMESPACE = 'trueup-system';
export const SERVER_NAME = 'trueup-server';
/** Their number must never change, or two releases would disagree on which Lease guards an App. */
export const SHARD_LEASES = Array.from({ length: 16 }, (_, shard) => `${SERVER_NAME}-shard-${shard}`);

/** What the operator decides, and no App can change. */
export interface ServerOptions {
  /** Where the replicas keep their Leases. */
  readonly namespace: string;
  /** The namespaces whose Apps may run code from a repository. */
  readonly allowCode: readonly string[];
  readonly allowedHosts: AllowedHosts;
  /** The longest that one rendering may take, in milliseconds. */
  readonly renderTimeout: number;
  /** The process's own environment. It says where programs and proxies are, and is not passed on to them. */
  readonly variables: Environment;
}
