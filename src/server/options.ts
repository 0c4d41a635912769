import type { AppPlan } from '../app/index.ts';
import type { Problem } from '../base/errors.ts';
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
  /** The most bytes that all sources together may take on the disk. */
  readonly maxSourceDisk: number;
  /** The process's own environment. It says where programs and proxies are, and is not passed on to them. */
  readonly variables: Environment;
  /** Words a plan as `trueup diff` does for a pull request. */
  readonly planAsMarkdown: (report: PlanReport) => Promise<FittedMarkdown>;
}

export interface PlanReport {
  readonly heading: string;
  /** Undefined if it did not get that far. */
  readonly plan: AppPlan | undefined;
  readonly errors: readonly Problem[];
  readonly warnings: readonly Problem[];
}

/** Gives the text, with at most `room` characters of changes and problems. */
export type FittedMarkdown = (room: number) => string;
