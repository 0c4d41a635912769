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

const GROUP = 'As in Metacontroller:';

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
  repeatable('-f, --filename <path>', 'a TypeScript file of controllers, or manifests of them; repeatable'),
  new Option('--hook-host <name=host:port>', "send a webhook's calls here instead; repeatable").argParser(
    (text, earlier?: HookFlags['hookHost']) => {
      const [, name, target] = /^([^=\s]+)=(.+:\d+)$/.exec(text) ?? [];
      if (!name || !target)
        throw new InvalidArgumentError('It must be NAME=HOST:PORT, such as hooks.shop=127.0.0.1:8080.');
      const { host = '127.0.0.1', port } = parseAddress(target);
      return new Map(earlier).set(name.toLowerCase(), { host, port });
    },
  ),
];

export const controllerFlags = (): Option[] => [
  named('-n, --namespace <name>', 'work in this namespace alone, with rights there alone'),
  ...[
    new Option('--target-label-selector <selector>', "of the cluster's controllers, run only those that match"),
    count('--workers <count>', 'parents at once, for each controller (default: 5 for webhooks, 16 in process)'),
    new Option('--apply-strategy <strategy>', 'how children are written (default: dynamic-apply)').choices([
      'dynamic-apply',
      'server-side-apply',
    ]),
    named('--apply-strategy-ssa-field-manager <name>', 'the manager of server-side applies (default: metacontroller)'),
    duration('--cache-flush-interval <duration>', 'sync every parent this often (default: 30m)'),
    duration(
      '--discovery-interval <duration>',
      'the longest wait before a missing kind is looked for again (default: 30s)',
    ),
    rate('--client-go-qps <rate>', 'the most requests a second (default: no limit)'),
    count('--client-go-burst <count>', 'how many may come at once, over that rate (default: 10)'),
    rate('--events-qps <rate>', 'Events a second, for each object (default: one in five minutes)'),
    count('--events-burst <count>', 'how many may come at once, over that rate (default: 25)'),
  ].map((option) => option.helpGroup(GROUP)),
];

export const webhookFlags = (): Option[] =>
  [
    new Option(
      '--webhook-service <namespace/name>',
      'in a cluster: the Service that leads to every replica; :PORT if not 443',
    )
      .conflicts('webhookUrl')
      .argParser((text) => {
        const [, namespace = '', name = '', port] = /^(.*)\/(.*?)(?::([1-9]\d*))?$/.exec(text) ?? [];
        if ([namespace, name].every(isDnsLabel))
          return { namespace, name, port: port ? parseAddress(port).port : undefined };
        throw new InvalidArgumentError('It must be NAMESPACE/NAME, such as trueup-system/tenants.');
      }),
    new Option('--webhook-url <url>', 'outside it: where the API server reaches this process (default: loopback)'),
    new Option(
      '--webhook-listen <address>',
      "where to listen (default: :9443 with a Service, or the URL's port on loopback)",
    ).argParser(parseAddress),
    new Option('--no-webhooks', 'run the controllers without them').conflicts([
      'webhookService',
      'webhookUrl',
      'webhookListen',
    ]),
  ].map((option) => option.helpGroup('For validate and mutate:'));

export const metacontrollerFlags = (): Option[] => [
  ...[
    address('--metrics-address <address>', 'serve /metrics here'),
    address('--health-probe-bind-address <address>', 'serve /healthz here, and a /readyz that a standby passes too'),
    toggle('--leader-election', 'the same as --leader-elect'),
    named('--leader-election-id <name>', "the leader's Lease (default: metacontroller)"),
    new Option('--leader-election-namespace <name>', "its namespace (default: the Pod's, or the context's)"),
    new Option('--leader-election-resource-lock <kind>', 'its kind').choices(['leases']),
    new Option('--zap-log-level <level>', 'debug, info, error, or a number for debug'),
    new Option('--zap-encoder <format>', 'how to log').choices(['json', 'console']),
  ].map((option) => option.helpGroup(GROUP)),
  ...[
    toggle('--zap-devel'),
    ...['--zap-stacktrace-level', '--zap-time-encoding', '--pprof-address'].map(
      (flag) => new Option(`${flag} <value>`),
    ),
  ].map((option) => option.hideHelp()),
];
