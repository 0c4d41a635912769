// What every long-running service needs: work queues, leader election, shared informers, logs, Events, metrics and
// probes, and the manifests that install it. It imports only kube/ and below, and decides nothing about objects.
//
// A process has one `Runtime`. A service runs until its client's signal is aborted, and under an election that client
// writes only while the Lease is held.

export {
  ConflictBackoff,
  DEFAULT_CONFLICT_BACKOFF,
  type ConflictBackoffOptions,
  type FieldConflict,
} from './conflict-backoff.ts';
export { EventRecorder, type EventType } from './events.ts';
export { FairLimiter } from './fair-limiter.ts';
export {
  compactRules,
  installationLabels,
  leaseRules,
  manifestsFor,
  parseGroupResource,
  RBAC,
  READ_VERBS,
  type Installation,
  type PolicyRule,
} from './install.ts';
export { Log, type LogEntry, type LogLevel } from './log.ts';
export { listenOn, respond, serve, type ListenAddress } from './probe-server.ts';
export { rateLimiter, type Rate } from './rate-limit.ts';
export { describeWatch, Runtime } from './runtime.ts';
export { runUntilAborted, runWithLeaderElection, STANDING_BY, type Service } from './service.ts';
export { startService } from './start.ts';
export { ReportedError, WorkQueue, type Priority, type WorkQueueOptions } from './work-queue.ts';
