// Turns a policy into a rule for each kind of one cluster, with its presets and defaults filled in.

import { getOrSet, listSome } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import { hasStatus } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { CRDS, type Resource } from '../../kube/resource.ts';
import { parsePath, type Path } from '../../objects/data/path.ts';
import { isBuiltInGroup, isKindCalled, kindKey, parseKindKey, type GroupKind } from '../../objects/identity.ts';
import { isSwitchedOn, PAUSABLE_ANNOTATION } from '../../objects/well-known.ts';
import { clusterApiPause, customPause, GARDENER_PAUSE, TRUEUP_PAUSE, type PauseProtocol } from './pause.ts';
import type { KindPolicy, ResolvedKindPolicy } from './schema.ts';

export interface StateRule {
  readonly policy: ResolvedKindPolicy;
  /** The paths below `status` that are saved. Undefined saves the whole status. */
  readonly status: readonly (readonly string[])[] | undefined;
  /** Where references to other objects are. With a `kind`, the value at the path may be a bare name. */
  readonly references: readonly { readonly path: Path; readonly kind?: string; readonly namespace?: string }[];
  /** The kinds whose objects are saved with their owner, besides the custom kinds. */
  readonly owned: readonly string[];
  readonly pause: PauseProtocol | undefined;
  /** A Secret is saved with the object if it has this label, with the object's name as the value. */
  readonly secretLabel: string | undefined;
  /** A field that must match too before two objects of one name count as the same, as in a Gardener extension. */
  readonly discriminator: Path | undefined;
}

const CLUSTER_API_GROUP = /(^|\.)cluster\.x-k8s\.io$/;
const RESOURCE_REFS: NonNullable<KindPolicy['references']> = [{ path: 'status.resources[*].resourceRef' }];
const CLUSTER_API_REFS: KindPolicy['references'] = [
  { path: 'spec.infrastructureRef' },
  { path: 'spec.template.spec.infrastructureRef' },
  { path: 'spec.machineTemplate.infrastructureRef' },
  { path: 'spec.machineTemplate.spec.infrastructureRef' },
  { path: 'spec.controlPlaneRef' },
  { path: 'spec.bootstrap.configRef' },
  { path: 'spec.template.spec.bootstrap.configRef' },
  { path: 'spec.bootstrap.dataSecretName', kind: 'Secret' },
];

type Preset = NonNullable<KindPolicy['preset']>;

const PRESETS: Record<Preset, (kind: string) => Pick<KindPolicy, 'status' | 'references'> & { pause?: PauseProtocol }> =
  {
    none: () => ({}),
    trueup: () => ({ pause: TRUEUP_PAUSE }),
    gardener: () => ({
      pause: GARDENER_PAUSE,
      status: ['state', 'resources'],
      references: [...RESOURCE_REFS, { path: 'spec.secretRef', kind: 'Secret' }],
    }),
    'cluster-api': (kind) => ({ pause: clusterApiPause(kind), references: CLUSTER_API_REFS }),
  };

export async function compileStateRule(policy: ResolvedKindPolicy): Promise<StateRule> {
  const { kind, preset = 'none' } = policy;
  const { status, references = RESOURCE_REFS, pause } = PRESETS[preset](kind);
  const isBuiltIn = isBuiltInGroup(parseKindKey(kind).group);
  // The status of a built-in kind describes the cluster that it is in.
  const fields = policy.status ?? status ?? (isBuiltIn ? [] : undefined);
  const usuallyOwned = ['Secret', 'ConfigMap', ...(policy.isClusterScoped ? ['Namespace'] : [])];
  return {
    policy,
    status: fields?.map((field) => parsePath(field.replace(/^status\./, '')) as string[]),
    references: (policy.references ?? references).map((reference) => ({
      ...reference,
      path: parsePath(reference.path) ?? [],
    })),
    owned: policy.owned ?? (isBuiltIn && !isNamed(policy) ? [] : usuallyOwned),
    pause: policy.pause ? await customPause(policy.pause) : pause,
    secretLabel:
      preset === 'cluster-api' && kind === 'Cluster.cluster.x-k8s.io' ? 'cluster.x-k8s.io/cluster-name' : undefined,
    discriminator: preset === 'gardener' ? ['spec', 'purpose'] : undefined,
  };
}

/** Whether the user's policy names the kind. Any other was met on the way. */
export function isNamed({ isIncidental, select }: ResolvedKindPolicy): boolean {
  return !isIncidental || select === false;
}

/** Whether the owner's operator makes objects of this kind again, so that they need not be saved. */
export function recreates({ policy: { recreated = [] } }: StateRule, kind: GroupKind): boolean {
  return recreated.some((text) => text === '*' || isKindCalled(kind, text));
}

export function checkNamesKinds(policies: readonly KindPolicy[]): void {
  if (policies.every(({ select }) => select === false))
    throw new TrueupError({ code: 'KindRequired', message: 'no kind is named', hint: 'give kinds, or a policy' });
}

const invalidKind = (message: string): TrueupError => new TrueupError({ code: 'InvalidArgument', message });

/** The rules for a cluster's kinds. A kind that the policy does not name gets the defaults. */
export class RuleResolver {
  readonly #client: Client;
  readonly discovery: Discovery;
  readonly #given = new Map<string, ResolvedKindPolicy>();
  readonly #rules = new Map<string, Promise<StateRule>>();

  constructor(client: Client, discovery: Discovery, policies: readonly ResolvedKindPolicy[]) {
    this.#client = client;
    this.discovery = discovery;
    for (const policy of policies) {
      const kind = policy.isIncidental ? policy.kind : kindKey(this.resourceCalled(policy.kind));
      if (this.#given.has(kind)) throw invalidKind(`the kind ${kind} is named twice`);
      this.#given.set(kind, { ...policy, kind, ...(policy.select === false && { isIncidental: true }) });
    }
  }

  /** The served kinds that have a policy, selected or not. */
  get givenKinds(): Resource[] {
    return [...this.#given.keys()].flatMap((kind) => this.resourceOf(kind) ?? []);
  }

  isNamed(kind: string): boolean {
    const policy = this.#given.get(kind);
    return policy !== undefined && isNamed(policy);
  }

  /** The kinds that the policy selects. */
  get selectedKinds(): Resource[] {
    return [...this.#given.values()].flatMap(({ kind, isIncidental }) =>
      isIncidental ? [] : this.resourceCalled(kind),
    );
  }

  /** The kinds in which to look for an object's dependents in any case. Any Cluster API kind may own any other. */
  ownedKinds({ owned, policy }: StateRule): Resource[] {
    const related =
      policy.preset === 'cluster-api' && !policy.owned
        ? this.discovery.deletableKinds().filter(({ group, namespaced }) => namespaced && CLUSTER_API_GROUP.test(group))
        : [];
    const named = owned.map((kind) => this.resourceCalled(kind));
    const wider = named.find(({ namespaced }) => !namespaced && !policy.isClusterScoped);
    if (wider) throw invalidKind(`${kindKey(wider)} is cluster-scoped, so no ${policy.kind} can own one`);
    return [...named, ...related];
  }

  resourceOf(kind: string): Resource | undefined {
    return this.discovery.versionsOf(kind)[0];
  }

  /** Finds a kind by any name that kubectl would take for it, such as `databases` or `Database.example.com`. */
  resourceCalled(text: string): Resource {
    const all = this.discovery.kinds();
    const exact = this.resourceOf(text);
    const [resource, ...others] = exact
      ? [exact]
      : all.filter((kind) => isKindCalled(kind, text) || [kind.plural, `${kind.plural}.${kind.group}`].includes(text));
    if (!resource)
      throw new TrueupError({
        code: 'UnknownKind',
        message: `the cluster has no kind ${text}`,
        hint: `did you mean ${nearest(text, all.map(text.includes('.') ? kindKey : ({ kind }) => kind))}?`,
      });
    if (others.length > 0) throw invalidKind(`${text} could be ${listSome([resource, ...others].map(kindKey), 5)}`);
    return resource;
  }

  of(resource: Resource): Promise<StateRule> {
    const kind = kindKey(resource);
    return getOrSet(this.#rules, kind, async () => {
      const policy = this.#given.get(kind) ?? { kind, isIncidental: true };
      const preset = policy.preset ?? (await this.#presetFor(resource, policy));
      return compileStateRule({ ...policy, preset, ...(!resource.namespaced && { isClusterScoped: true }) });
    });
  }

  async #presetFor({ group, plural }: Resource, { kind, pause }: ResolvedKindPolicy): Promise<Preset> {
    if (group === 'extensions.gardener.cloud') return 'gardener';
    if (CLUSTER_API_GROUP.test(group)) return 'cluster-api';
    if (isBuiltInGroup(group) || pause) return 'none';
    // If the CRD cannot be read, assuming that there is no pause would let the operator see objects without their state.
    const crd = await this.#client
      .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
      .catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        throw new TrueupError({
          code: 'PresetUnknown',
          message: `the CRD of ${kind} says whether its objects can be paused, but you are not allowed to read that CRD`,
          hint: "get permission to read the CRD, or set the kind's preset to trueup or none in the policy",
        });
      });
    return isSwitchedOn(crd?.metadata.annotations?.[PAUSABLE_ANNOTATION]) ? 'trueup' : 'none';
  }
}
