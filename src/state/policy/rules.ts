// A policy, with its presets and defaults filled in, for the kinds of one cluster.

import { getOrSet, listSome } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import { hasStatus } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { Discovery } from '../../kube/discovery.ts';
import { CRDS, type Resource } from '../../kube/resource.ts';
import { isBuiltInGroup, isKindCalled, kindKey, parseKindKey } from '../../objects/identity.ts';
import { isSwitchedOn, PAUSABLE_ANNOTATION } from '../../objects/well-known.ts';
import { parsePath, type Path } from '../../objects/data/path.ts';
import { clusterApiPause, GARDENER_PAUSE, customPause, TRUEUP_PAUSE, type PauseProtocol } from './pause.ts';
import type { KindPolicy } from './schema.ts';

/** As a checkpoint keeps it: the kind is spelt in full, and the preset is decided. */
export interface ResolvedKindPolicy extends KindPolicy {
  /** Its objects are saved only where another refers to them, or owns them. */
  readonly isIncidental?: boolean;
}

export interface StateRule {
  readonly policy: ResolvedKindPolicy;
  /** Below `status`. Undefined is all of it. */
  readonly status: readonly (readonly string[])[] | undefined;
  /** With a `kind`, what the path leads to may be a bare name. */
  readonly references: readonly { readonly path: Path; readonly kind: string | undefined }[];
  readonly owned: readonly string[];
  readonly pause: PauseProtocol | undefined;
  /** Secrets that have the object's name as this label belong with it, though it need not own them. */
  readonly secretLabel: string | undefined;
  /** Tells objects of one name apart, as a Gardener extension's purpose does. */
  readonly purpose: Path | undefined;
}

const CLUSTER_API_GROUP = /(^|\.)cluster\.x-k8s\.io$/;
const RESOURCE_REFS: NonNullable<KindPolicy['references']> = [{ path: 'status.resources[*].resourceRef' }];
const CLUSTER_API_REFS: KindPolicy['references'] = [
  ...['spec', 'spec.template.spec', 'spec.machineTemplate', 'spec.machineTemplate.spec'].map((part) => ({
    path: `${part}.infrastructureRef`,
  })),
  ...['spec.controlPlaneRef', 'spec.bootstrap.configRef', 'spec.template.spec.bootstrap.configRef'].map((path) => ({
    path,
  })),
  { path: 'spec.bootstrap.dataSecretName', kind: 'Secret' },
];

export async function compileStateRule(policy: ResolvedKindPolicy): Promise<StateRule> {
  const { kind, preset = 'none' } = policy;
  const {
    status,
    references = RESOURCE_REFS,
    pause,
  } = {
    none: {},
    trueup: { pause: TRUEUP_PAUSE },
    gardener: {
      pause: GARDENER_PAUSE,
      status: ['state', 'resources'],
      references: [...RESOURCE_REFS, { path: 'spec.secretRef', kind: 'Secret' }],
    },
    'cluster-api': { pause: clusterApiPause(kind), references: CLUSTER_API_REFS },
  }[preset] as Pick<KindPolicy, 'status' | 'references'> & { pause?: PauseProtocol };
  // The status of a built-in kind describes the cluster that it is in.
  const fields = policy.status ?? status ?? (isBuiltInGroup(parseKindKey(kind).group) ? [] : undefined);
  return {
    policy,
    status: fields?.map((field) => parsePath(field.replace(/^status\./, '')) as string[]),
    references: (policy.references ?? references).map((reference) => ({
      path: parsePath(reference.path) ?? [],
      kind: reference.kind,
    })),
    owned: policy.owned ?? (policy.isIncidental && preset === 'none' ? [] : ['Secret', 'ConfigMap']),
    pause: policy.pause ? await customPause(policy.pause) : pause,
    secretLabel:
      preset === 'cluster-api' && kind === 'Cluster.cluster.x-k8s.io' ? 'cluster.x-k8s.io/cluster-name' : undefined,
    purpose: preset === 'gardener' ? ['spec', 'purpose'] : undefined,
  };
}

/** The rules for a cluster's kinds. A kind that the policy does not name gets the defaults. */
export class RuleResolver {
  readonly #client: Client;
  readonly #discovery: Discovery;
  readonly #given = new Map<string, ResolvedKindPolicy>();
  readonly #rules = new Map<string, Promise<StateRule>>();

  constructor(client: Client, discovery: Discovery, policies: readonly ResolvedKindPolicy[]) {
    this.#client = client;
    this.#discovery = discovery;
    for (const policy of policies) {
      const kind = policy.isIncidental ? policy.kind : kindKey(this.resourceCalled(policy.kind));
      if (this.#given.has(kind)) throw new TrueupError(`the kind ${kind} is named twice`);
      this.#given.set(kind, { ...policy, kind });
    }
  }

  /** Those whose objects are saved for their own sake. */
  get selectedKinds(): Resource[] {
    return [...this.#given.values()].flatMap(({ kind, isIncidental }) =>
      isIncidental ? [] : this.resourceCalled(kind),
    );
  }

  /** The kinds among which to look for what an object owns. Cluster API's own each other, across its providers. */
  ownedKinds({ owned, policy }: StateRule): Resource[] {
    const kin =
      policy.preset === 'cluster-api' && !policy.owned
        ? this.#discovery.contentKinds().filter(({ group }) => CLUSTER_API_GROUP.test(group))
        : [];
    return [...owned.map((kind) => this.resourceCalled(kind)), ...kin];
  }

  resourceOf(kind: string): Resource | undefined {
    return this.#discovery.versionsOf(kind)[0];
  }

  /** As a person would write it. */
  resourceCalled(text: string): Resource {
    const all = this.#discovery.kinds();
    const exact = this.resourceOf(text);
    const [resource, ...others] = exact
      ? [exact]
      : all.filter((kind) => isKindCalled(kind, text) || [kind.plural, `${kind.plural}.${kind.group}`].includes(text));
    if (!resource)
      throw new TrueupError({
        message: `the cluster has no kind ${text}`,
        hint: `did you mean ${nearest(text, all.map(text.includes('.') ? kindKey : ({ kind }) => kind))}?`,
      });
    if (others.length > 0) throw new TrueupError(`${text} could be ${listSome([resource, ...others].map(kindKey), 5)}`);
    if (!resource.namespaced)
      throw new TrueupError(`${kindKey(resource)} is cluster-scoped, and a checkpoint is of one namespace`);
    return resource;
  }

  of(resource: Resource): Promise<StateRule> {
    const kind = kindKey(resource);
    return getOrSet(this.#rules, kind, async () => {
      const policy = this.#given.get(kind) ?? { kind, isIncidental: true };
      return compileStateRule({ ...policy, preset: policy.preset ?? (await this.#presetFor(resource, policy)) });
    });
  }

  async #presetFor(
    { group, plural }: Resource,
    { kind, pause }: ResolvedKindPolicy,
  ): Promise<NonNullable<KindPolicy['preset']>> {
    if (group === 'extensions.gardener.cloud') return 'gardener';
    if (CLUSTER_API_GROUP.test(group)) return 'cluster-api';
    if (isBuiltInGroup(group) || pause) return 'none';
    // To guess that there is no pause would let the operator see objects without their state.
    const crd = await this.#client
      .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
      .catch((error: unknown) => {
        const hint = 'get that right, or give the kind a preset in --policy: trueup, or none';
        throw hasStatus(error, 403)
          ? new TrueupError({ message: `the CRD of ${kind} says whether it can be paused, and may not be read`, hint })
          : error;
      });
    return isSwitchedOn(crd?.metadata.annotations?.[PAUSABLE_ANNOTATION]) ? 'trueup' : 'none';
  }
}
