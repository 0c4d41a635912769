// The readiness of custom resources: by the usual conventions, and by what the best-known operators document.

import { conditionOf, explain, isOutdated, trueCondition, type Condition } from '../conditions.ts';
import { at, listAt, own, stringAt } from '../data/values.ts';
import { kindKeyOf } from '../identity.ts';
import type { KubeObject } from '../types.ts';
import { failed, progressing, ready, suspended, UNOBSERVED, type Readiness } from './state.ts';

/** An object that has one of these conditions is ready only while it is true, whatever its `Ready` says. */
const MUST_HOLD = ['Accepted', 'Programmed', 'ResolvedRefs', 'Synced', 'Reconciled', 'Healthy'];

/** The conditions that a kind always gets, so that their absence means that no controller has looked at it yet. */
const REQUIRED: readonly [kind: RegExp, conditions: readonly string[]][] = [
  [/^GatewayClass\.gateway\.networking\.k8s\.io$/, ['Accepted']],
  [/^(Gateway|ListenerSet)\.gateway\.networking\.k8s\.io$/, ['Accepted', 'Programmed']],
  [/^(Certificate|CertificateRequest|Issuer|ClusterIssuer)\.cert-manager\.io$/, ['Ready']],
  [/\.(source|kustomize|helm|image)\.toolkit\.fluxcd\.io$|^Receiver\.notification\.toolkit\.fluxcd\.io$/, ['Ready']],
  [/^(Provider|Configuration|Function)\.pkg\.crossplane\.io$/, ['Installed', 'Healthy']],
  [/^CompositeResourceDefinition\.apiextensions\.crossplane\.io$/, ['Established']],
  [/^(Prometheus|PrometheusAgent|Alertmanager|ThanosRuler)\.monitoring\.coreos\.com$/, ['Available', 'Reconciled']],
];

/** What conditions alone do not tell. Undefined leaves the verdict to them. */
const RULES: readonly [kind: RegExp, rule: (object: KubeObject) => Readiness | undefined][] = [
  [/^Rollout\.argoproj\.io$/, argoRollout],
  [/^(AnalysisRun|Experiment)\.argoproj\.io$/, argoAnalysis],
  [/^Certificate(Request)?\.cert-manager\.io$/, certificate],
  [/Route\.gateway\.networking\.k8s\.io$/, route],
];

export function customReadiness(object: KubeObject): Readiness {
  const kind = kindKeyOf(object);
  const verdict = RULES.find(([pattern]) => pattern.test(kind))?.[1](object);
  if (verdict) return verdict;
  const required = requiredConditions(object);
  const main = conditionOf(object, 'Ready') ? 'Ready' : 'Available';
  for (const type of new Set([...MUST_HOLD, main, ...required])) {
    const unmet = unmetCondition(object, conditionOf(object, type));
    if (unmet) return unmet;
  }
  const absent = required.find((type) => !conditionOf(object, type));
  if (absent) return progressing(`its controller has not reported ${absent} yet`);
  // Gateway API reports on each listener of a Gateway, and on each Gateway that a route or a policy is attached to.
  const parts = ['listeners', 'parents', 'ancestors'].flatMap((name) => listAt(object, `status.${name}`));
  const conditions = parts.flatMap((part) => listAt(part, 'conditions') as Condition[]);
  const decisive = conditions.filter((condition) => MUST_HOLD.includes(stringAt(condition, 'type') ?? ''));
  return decisive.map((condition) => unmetCondition(object, condition)).find(Boolean) ?? ready();
}

/** Flux never reconciles a Helm repository of the type `oci`, so that has no status. */
export function isStatic(object: KubeObject): boolean {
  return kindKeyOf(object) === 'HelmRepository.source.toolkit.fluxcd.io' && at(object, 'spec.type') === 'oci';
}

function requiredConditions(object: KubeObject): readonly string[] {
  // Crossplane's managed resources are in hundreds of groups, but all have this field.
  if (at(object, 'spec.forProvider')) return ['Synced', 'Ready'];
  return REQUIRED.find(([pattern]) => pattern.test(kindKeyOf(object)))?.[1] ?? [];
}

function unmetCondition(object: KubeObject, condition: Condition | undefined): Readiness | undefined {
  if (!condition) return undefined;
  if (isOutdated(object, condition)) return UNOBSERVED;
  const { type, status } = condition;
  return status === 'True' ? undefined : progressing(explain(condition, `${type} is ${status}`));
}

function argoRollout(object: KubeObject): Readiness {
  const [phase, message] = [stringAt(object, 'status.phase'), stringAt(object, 'status.message')];
  if (phase === 'Healthy') return ready();
  if (phase === 'Degraded') return failed(message ?? 'degraded');
  if (phase === 'Paused' && !resumesByItself(object)) return suspended('paused until it is promoted');
  return progressing(message ?? phase?.toLowerCase() ?? 'its controller has not seen it yet');
}

function resumesByItself(rollout: KubeObject): boolean {
  const { canary, blueGreen } = Object(at(rollout, 'spec.strategy')) as Record<string, unknown>;
  if (blueGreen) return own(blueGreen, 'autoPromotionEnabled') !== false;
  return at(listAt(canary, 'steps')[Number(at(rollout, 'status.currentStepIndex'))], 'pause.duration') !== undefined;
}

function argoAnalysis(object: KubeObject): Readiness {
  const phase = stringAt(object, 'status.phase') ?? 'Pending';
  if (phase === 'Successful') return ready();
  const message = stringAt(object, 'status.message') ?? phase.toLowerCase();
  return ['Failed', 'Error', 'Inconclusive'].includes(phase) ? failed(message) : progressing(message);
}

/** cert-manager tries a failed issuance again only after an hour. Until it expires, the old certificate is still ready. */
function certificate(object: KubeObject): Readiness | undefined {
  if (trueCondition(object, 'Ready')) return undefined;
  const refusal = trueCondition(object, 'Denied') ?? trueCondition(object, 'InvalidRequest');
  const attempts = [conditionOf(object, 'Issuing'), conditionOf(object, 'Ready')];
  const failure = refusal ?? attempts.find((one) => one?.reason === 'Failed' && !isOutdated(object, one));
  return failure && failed(explain(failure, 'failed'));
}

/** A mesh need not report on the routes that are attached to a Service. */
function route(object: KubeObject): Readiness | undefined {
  const gateways = listAt(object, 'spec.parentRefs').filter((ref) => (own(ref, 'kind') ?? 'Gateway') === 'Gateway');
  const reporting = new Set(listAt(object, 'status.parents').map((parent) => at(parent, 'parentRef.name')));
  const silent = gateways.find((ref) => !reporting.has(own(ref, 'name')));
  return silent ? progressing(`the Gateway ${stringAt(silent, 'name')} has not accepted it yet`) : undefined;
}
