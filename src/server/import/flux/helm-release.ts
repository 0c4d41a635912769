// A HelmRelease's own fields. Pure.

import { hash } from 'node:crypto';
import { parsePath } from '../../../objects/data/path.ts';
import { copyOf, drop, own } from '../../../objects/data/values.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { ignoredPathError } from '../../../objects/validate.ts';
import { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { namespaceOf, type PeerObjects } from '../input.ts';
import { resourcesFor } from '../selectors.ts';
import { convertChart } from './chart.ts';
import { commonMetadata, convertCommon, kustomizeOverrides, paramsReference, type ParamsReference } from './common.ts';

const LONGEST_RELEASE_NAME = 53;

/** Its `dependsOn` is left for later. */
export function helmReleaseDraft(release: KubeObject, objects: PeerObjects): Draft {
  const draft = new Draft(release);
  const given = draft.root.at('spec');
  const namespace = given.at('targetNamespace').text() ?? namespaceOf(release);
  const history = given.at('maxHistory').number();
  Object.assign(draft.spec, {
    namespace,
    helm: {
      release: releaseName(given),
      hooks: inBoth(given, 'disableHooks') ? 'skip' : undefined,
      crds: crdsOf(given),
    },
    createNamespace: given.at('install.createNamespace').flag() || undefined,
    adopt: true,
    deletionPolicy: 'Delete',
    history: history === undefined ? undefined : Math.min(history || Infinity, 100),
  });
  const storage = given.at('storageNamespace');
  if ((storage.text() ?? namespaceOf(release)) !== namespace)
    storage.remark("is not the release's namespace, so Helm's records stay there: delete them after the takeover");
  convertCommon(draft);
  convertRuns(draft, given);
  convertValues(draft, given);
  convertChart(draft, given, objects);
  convertDrift(draft, given.at('driftDetection'));
  const renderers = given.at('postRenderers').items();
  draft.overrides.push(
    ...renderers.flatMap((one) => kustomizeOverrides(one.at('kustomize'))),
    ...commonMetadata(given),
  );
  return draft;
}

function releaseName(spec: Field): string {
  const composed = [spec.at('targetNamespace').text(), spec.object.metadata.name].filter(Boolean).join('-');
  const name = spec.at('releaseName').text() ?? composed;
  return name.length > LONGEST_RELEASE_NAME ? `${name.slice(0, 40)}-${hash('sha256', name).slice(0, 12)}` : name;
}

/** Reads a switch only if an install and an upgrade both have it. */
function inBoth(spec: Field, key: string): boolean {
  const fields = [spec.at(`install.${key}`), spec.at(`upgrade.${key}`)];
  return fields.every(({ value }) => value === true) && fields.every((field) => field.flag());
}

function crdsOf(spec: Field): string | undefined {
  const skips = spec.at('install.skipCRDs').flag();
  const install = spec.at('install.crds').text() ?? (skips ? 'Skip' : 'Create');
  const upgrade = spec.at('upgrade.crds').text() ?? 'Skip';
  if (upgrade === 'CreateReplace') return undefined;
  return install === 'Skip' && upgrade === 'Skip' ? 'skip' : 'create';
}

/** An App has one set of settings, so an upgrade's count before an install's. */
function convertRuns({ spec }: Draft, given: Field): void {
  const [install, upgrade] = [given.at('install'), given.at('upgrade')];
  install.at('disableWait').skip();
  spec.wait = upgrade.at('disableWait').flag() ? undefined : true;
  spec.timeout = upgrade.at('timeout').duration() ?? spec.timeout ?? install.at('timeout').duration();
  if (install.at('timeout').duration() && install.at('timeout').duration() !== spec.timeout)
    install.at('timeout').drop('an App has one timeout for every run');

  const remediation = upgrade.at('remediation');
  const remedies = remediation.at('remediateLastFailure').flag() ?? Number(remediation.at('retries').value) > 0;
  const uninstalls = remediation.at('strategy').text() === 'uninstall';
  if (!remedies || upgrade.at('strategy.name').value === 'RetryOnFailure') return;
  spec.rollbackOnFailure = true;
  if (remediation.at('retries').number())
    remediation.at('retries').drop('what has been rolled back is not tried again');
  if (uninstalls) remediation.at('strategy').drop('an App rolls back, and never uninstalls');
}

/** Weakest first, Flux has `valuesFrom`, `values`, and those of `valuesFrom` that have a `targetPath`. */
function convertValues(draft: Draft, given: Field): void {
  const params = copyOf(given.at('values').map() ?? {});
  const [maps, singles]: [ParamsReference[], ParamsReference[]] = [[], []];
  for (const entry of given.at('valuesFrom').items()) {
    const reference = { ...paramsReference(draft, entry), key: entry.at('valuesKey').text() ?? 'values.yaml' };
    const param = entry.at('targetPath').text();
    const path = parsePath(param ?? '');
    if (!param) maps.push(reference);
    else if (!path?.every((step) => typeof step === 'string'))
      entry.drop('an App cannot put a value into a list', 'suspend');
    else {
      singles.push({ ...reference, param });
      const [holder, key = ''] = [path.slice(0, -1).reduce<unknown>(own, params), path.at(-1)];
      if (reference.optional && own(holder, key) !== undefined)
        entry.remark('is optional, but the same value in spec.values is no longer there to fall back on', 'manual');
      drop(holder, [key]);
    }
  }
  Object.assign(draft.spec, { params, paramsFrom: [...maps, ...singles] });
}

function convertDrift({ spec }: Draft, detection: Field): void {
  if (detection.at('mode').text() !== 'enabled')
    detection.at('mode').remark('is not enabled, but an App always repairs drift');
  spec.ignore = detection
    .at('ignore')
    .items()
    .flatMap((rule) => {
      const target = rule.at('target');
      const resources = target.isSet ? resourcesFor(target, 'manual') : undefined;
      const paths = rule
        .at('paths')
        .items()
        .flatMap((field) => {
          const path = field.text() ?? '';
          return ignoredPathError(path)
            ? (field.drop('it is not a path that an App can ignore', 'manual') ?? [])
            : path;
        });
      return paths.length > 0 && (resources ?? !target.isSet) ? { resources, paths } : [];
    });
  if (spec.ignore.length > 0) detection.at('ignore').remark('also keeps an upgrade from changing these fields');
}
