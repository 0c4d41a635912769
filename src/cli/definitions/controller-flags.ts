// The flags of `trueup controller`. Those of Metacontroller keep their names, so that its arguments work as they are.

import { InvalidArgumentError, Option } from 'commander';
import { isDnsLabel } from '../../objects/identity.ts';
import { named, parseAddress, parseCount, parseDuration, repeatable } from './flags.ts';

type Address = ReturnType<typeof parseAddress>;

export interface HookFlags {
  filename?: string[];
  namespace?: string;
  hookHost?: Map<string, { host: string; port: number }>;
}

export interface ControllerFlags extends HookFlags {
  targetLabelSelector?: string;
  workers?: number;
  applyStrategy?: 'dynamic-apply' | 'server-side-apply';
  applyStrategySsaFieldManager?: string;
  cacheFlushInterval?: number;
  discoveryInterval?: number;
  clientGoQps?: number;
  clientGoBurst?: number;
  eventsQps?: number;
  eventsBurst?: number;
}

export interface WebhookFlags {
  webhookService?: { namespace: string; name: string; port: number | undefined };
  webhookUrl?: string;
  webhookListen?: Address;
  webhooks?: boolean;
}

export interface MetacontrollerFlags {
  metricsAddress?: Address | '';
  healthProbeBindAddress?: Address | '';
  leaderElection?: boolean;
  leaderElectionId?: string;
  leaderElectionNamespace?: string;
  pprofAddress?: string;
  zapLogLevel?: string;
  zapEncoder?: string;
  zapDevel?: boolean;
}

const GROUP = "Metacontroller's flags:";

const count = (flags: string, description: string): Option =>
  new Option(flags, description).argParser((text) => parseCount(text, 1));
const duration = (flags: string, description: string): Option =>
  new Option(flags, description).argParser(parseDuration);
const address = (flags: string, description: string): Option =>
  new Option(flags, description).argParser((text) => (text === '0' || text === '' ? '' : parseAddress(text)));
/** Go's switches may be given a value. */
const toggle = (flags: string, description?: string): Option =>
  new Option(`${flags} [true|false]`, description).preset('true').argParser((text) => !/^(0|f|false)$/i.test(text));
const rate = (flags: string, description: string): Option =>
  new Option(flags, description).argParser((text) => {
    if (!Number.isFinite(Number(text)) || text === '') throw new InvalidArgumentError('It must be a number.');
    return Number(text);
  });

export const hookFlags = (): Option[] => [
  repeatable(
    '-f, --filename <path>',
    'a TypeScript module that exports controllers, or manifests of Metacontroller controllers; repeatable',
  ),
  new Option(
    '--hook-host <name=host:port>',
    "call HOST:PORT instead of the host NAME in a hook's URL; repeatable",
  ).argParser((text, earlier?: HookFlags['hookHost']) => {
    const [, name, target] = /^([^=\s]+)=(.+:\d+)$/.exec(text) ?? [];
    if (!name || !target)
      throw new InvalidArgumentError('It must be NAME=HOST:PORT, such as hooks.shop=127.0.0.1:8080.');
    const { host = '127.0.0.1', port } = parseAddress(target);
    return new Map(earlier).set(name.toLowerCase(), { host, port });
  }),
];

export const controllerFlags = (): Option[] => [
  named('-n, --namespace <name>', 'watch only this namespace, so that namespaced RBAC is enough'),
  ...[
    new Option(
      '--target-label-selector <selector>',
      "run only those of the cluster's controllers that match this label selector",
    ),
    count(
      '--workers <count>',
      'how many parents each controller syncs at once (default: 16 for TypeScript; 32 for webhooks, with at most 5 calls at once)',
    ),
    new Option('--apply-strategy <strategy>', 'how children are written (default: dynamic-apply)').choices([
      'dynamic-apply',
      'server-side-apply',
    ]),
    named(
      '--apply-strategy-ssa-field-manager <name>',
      'the field manager for server-side-apply (default: metacontroller)',
    ),
    duration('--cache-flush-interval <duration>', 'resync every parent this often (default: 30m)'),
    duration(
      '--discovery-interval <duration>',
      'the longest wait before looking for a missing kind again (default: 30s)',
    ),
    rate('--client-go-qps <rate>', 'the maximum number of API requests a second (default: no limit)'),
    count('--client-go-burst <count>', 'how many requests may exceed --client-go-qps in a burst (default: 10)'),
    rate('--events-qps <rate>', 'the maximum number of Events a second for each object (default: one in five minutes)'),
    count('--events-burst <count>', 'how many Events may exceed --events-qps in a burst (default: 25)'),
  ].map((option) => option.helpGroup(GROUP)),
];

export const webhookFlags = (): Option[] =>
  [
    new Option(
      '--webhook-service <namespace/name>',
      'when running in the cluster: the Service in front of the replicas; add :PORT if the port is not 443',
    )
      .conflicts('webhookUrl')
      .argParser((text) => {
        const [, namespace = '', name = '', port] = /^(.*)\/(.*?)(?::([1-9]\d*))?$/.exec(text) ?? [];
        if ([namespace, name].every(isDnsLabel))
          return { namespace, name, port: port ? parseAddress(port).port : undefined };
        throw new InvalidArgumentError('It must be NAMESPACE/NAME, such as trueup-system/tenants.');
      }),
    new Option(
      '--webhook-url <url>',
      'when running outside the cluster: the URL at which the API server reaches this process (default: loopback)',
    ),
    new Option(
      '--webhook-listen <address>',
      "the address to serve webhooks on (default: :9443 with a Service, or the URL's port on loopback)",
    ).argParser(parseAddress),
    new Option('--no-webhooks', 'run the controllers without their validate and mutate hooks').conflicts([
      'webhookService',
      'webhookUrl',
      'webhookListen',
    ]),
  ].map((option) => option.helpGroup('Admission webhooks:'));

export const metacontrollerFlags = (): Option[] => [
  ...[
    address('--metrics-address <address>', 'serve /metrics at this address'),
    address(
      '--health-probe-bind-address <address>',
      'serve /healthz and /readyz at this address; this /readyz also passes on a standby replica',
    ),
    toggle('--leader-election', 'the same as --leader-elect'),
    named('--leader-election-id <name>', "the name of the leader's Lease (default: metacontroller)"),
    new Option(
      '--leader-election-namespace <name>',
      "the namespace of the leader's Lease (default: the Pod's or the context's namespace)",
    ),
    new Option('--leader-election-resource-lock <kind>', 'the kind of lock for leader election').choices(['leases']),
    new Option('--zap-log-level <level>', 'the lowest level to log: debug, info or error; a number means debug'),
    new Option('--zap-encoder <format>', 'the log format').choices(['json', 'console']),
  ].map((option) => option.helpGroup(GROUP)),
  ...[
    toggle('--zap-devel'),
    ...['--zap-stacktrace-level', '--zap-time-encoding', '--pprof-address'].map(
      (flag) => new Option(`${flag} <value>`),
    ),
  ].map((option) => option.hideHelp()),
];
