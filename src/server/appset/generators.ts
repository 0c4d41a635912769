// An AppSet's generators, which follow their repositories and Secrets. They read only as the AppSet's ServiceAccount.

import { childController } from '../../base/async.ts';
import { byText } from '../../base/collections.ts';
import { messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { InformerCache } from '../../kube/informer-cache.ts';
import { SECRETS } from '../../kube/resource.ts';
import { isEmptySelector, selectorText, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import { intervalOf } from '../app/options.ts';
import type { ServerContext } from '../context.ts';
import type { SnapshotHandler, SourceSnapshot, SourceSubscription } from '../sources/types.ts';
import { locateSource } from '../tenant.ts';
import { parametersIn } from './tree.ts';
import {
  checkAppCount,
  invalidAppSet,
  type AppSetObject,
  type GeneratorSpec,
  type GitGeneratorSpec,
  type ParameterSet,
} from './types.ts';

export interface GeneratorContext extends Pick<ServerContext, 'runtime' | 'sources'> {
  readonly appSet: AppSetObject;
  /** The AppSet's identity. The generators last as long as `signal`, which is also this client's. */
  readonly tenant: Client;
  readonly signal: AbortSignal;
  /** Called when reading again may give something else. */
  readonly onChange: () => void;
}

/**
 * Gives undefined while it waits for a list or a fetch, which it must not do in a worker. A `refresh` that it has not
 * seen before starts a fetch.
 */
export type ParameterSource = (refresh: string | undefined) => Promise<ParameterSet[] | undefined>;

/** Annotations in which kubectl and other tools keep a copy of the whole Secret. */
const HOLDS_A_COPY = /last-applied|\/(applied|original)/;

export function startGenerators(context: GeneratorContext): ParameterSource {
  const generators = context.appSet.spec.generators.map((spec, index) => start(context, spec, `generators[${index}]`));
  return combined(generators, (results) => {
    checkAppCount(results.flat().length);
    return results.flat();
  });
}

function start(context: GeneratorContext, spec: GeneratorSpec, place: string): ParameterSource {
  const { list = [], git, clusters, product, as: name } = spec;
  const factors = product?.map((factor, index) => start(context, factor, `${place}.product[${index}]`));
  const source: ParameterSource =
    (factors && combined(factors, (results) => results.reduce(productOf))) ??
    (git && fromRepository(context, git)) ??
    (clusters && fromSecrets(context, clusters.selector)) ??
    (async () => list.map((params, index) => ({ origin: `${place}.list[${index}]`, params })));
  return async (refresh) =>
    (await source(refresh))?.map(({ origin, params }) => ({ origin, params: name ? { [name]: params } : params }));
}

function combined(sources: ParameterSource[], join: (results: ParameterSet[][]) => ParameterSet[]): ParameterSource {
  return async (refresh) => {
    // All end before any failure is thrown, so that the next call overlaps none, and the same failure is reported.
    const reads = sources.map((source) => source(refresh));
    await Promise.allSettled(reads);
    const results = await Promise.all(reads);
    return results.every((sets) => sets !== undefined) ? join(results) : undefined;
  };
}

function productOf(left: ParameterSet[], right: ParameterSet[]): ParameterSet[] {
  checkAppCount(left.length * right.length);
  return left.flatMap((a) =>
    right.map((b) => {
      const clash = Object.keys(b.params).find((name) => Object.hasOwn(a.params, name));
      if (clash !== undefined)
        throw invalidAppSet(`${a.origin} and ${b.origin} both set the parameter "${clash}"; give one generator \`as\``);
      return { origin: `${a.origin} with ${b.origin}`, params: { ...a.params, ...b.params } };
    }),
  );
}

function fromSecrets(
  { appSet, tenant, runtime, onChange }: GeneratorContext,
  selector: LabelSelector,
): ParameterSource {
  // Outside the process's health checks: a tenant's missing right is no fault of the server.
  const cache = new InformerCache(tenant, { onChange, onSync: onChange, onError: onChange }, runtime.informerPool);
  const options = { namespace: appSet.metadata.namespace, labelSelector: selectorText(selector), metadataOnly: true };
  return async () => {
    if (isEmptySelector(selector)) throw invalidAppSet('clusters.selector is empty, and would match every Secret');
    const informer = cache.informerFor(SECRETS, options);
    const { error, hasSynced } = informer;
    if (error)
      throw new TrueupError({ code: 'WatchFailed', message: `Secrets cannot be watched: ${messageOf(error)}` });
    const secrets = informer.list().sort(byText(({ metadata }) => metadata.name));
    return hasSynced ? secrets.map(parametersOfSecret) : undefined;
  };
}

function parametersOfSecret({ metadata: { name, labels = {}, annotations = {} } }: KubeObject): ParameterSet {
  const harmless = Object.entries(annotations).filter(([key]) => !HOLDS_A_COPY.test(key));
  const cluster = { name, labels, annotations: Object.fromEntries(harmless) };
  return { origin: `the Secret ${name}`, params: { cluster } };
}

function fromRepository(context: GeneratorContext, spec: GitGeneratorSpec): ParameterSource {
  const { appSet, tenant, sources, signal, onChange } = context;
  const { url, ref, verify, secretRef } = spec;
  const interval = intervalOf(appSet.spec);
  let followed: { secrets: string; stop: AbortController; subscription: SourceSubscription } | undefined;
  let latest: { snapshot: SourceSnapshot; sets?: ParameterSet[] } | { problems: readonly Problem[] } | undefined;
  let [asked, answered] = [appSet.status?.refresh, appSet.status?.refresh];
  const hear = (news: typeof latest): void => {
    latest = news;
    onChange();
  };
  const handler: SnapshotHandler = {
    onSnapshot: (snapshot) => hear({ snapshot }),
    onError: (problems) => hear({ problems }),
  };

  return async (refresh) => {
    // The Secrets are read each time, so that new credentials are taken up and lost ones are not used.
    const locator = await locateSource(tenant, appSet, { git: { url, ref, verify }, secretRef }).catch(
      (error: unknown) => {
        followed?.stop.abort();
        followed = undefined;
        throw error;
      },
    );
    const secrets = [locator.credentials, locator.signers].map((secret) => secret?.metadata.resourceVersion).join();
    if (followed?.secrets !== secrets) {
      const [earlier, stop] = [followed, childController(signal)];
      [latest, asked] = [undefined, answered];
      followed = { secrets, stop, subscription: sources.subscribe(locator, interval, handler, stop.signal) };
      earlier?.stop.abort();
    }
    if (refresh !== undefined && refresh !== asked) {
      asked = refresh;
      void followed.subscription.refresh().then(() => {
        if (asked === refresh) answered = refresh;
        onChange();
      });
    }
    const current = latest;
    if (!current || asked !== answered) return undefined;
    if ('problems' in current) throw new TrueupError(current.problems);
    return (current.sets ??= await current.snapshot.withTree(signal, (tree) => parametersIn(tree, spec)));
  };
}
