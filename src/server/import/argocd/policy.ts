// When an Application syncs, prunes and deletes. Pure.

import { own } from '../../../objects/data/values.ts';
import type { AppObjectSpec } from '../../api/types.ts';
import type { Draft } from '../draft.ts';

const CASCADE = /^resources-finalizer\.argocd\.argoproj\.io(\/|$)/;

const SYNC_OPTIONS: Record<string, Partial<AppObjectSpec>> = {
  'CreateNamespace=true': { createNamespace: true },
  'Replace=true': { revertEdits: true },
  'Force=true': { replace: true },
  'Prune=false': { prune: false },
  'Prune=confirm': { maxPrune: 0 },
  'Delete=false': { deletionPolicy: undefined },
  'Delete=confirm': { deletionPolicy: undefined },
};
const AS_AN_APP_DOES =
  /^(ServerSideApply|ApplyOutOfSyncOnly|ClientSideApplyMigration|RespectIgnoreDifferences|FailOnSharedResource|SkipDryRunOnMissingResource)=|^(CreateNamespace|Replace|Force|PruneLast)=false$|^(Validate|Prune|Delete)=true$/;
const DIFFERENCES: Record<string, string> = {
  PruneLast: 'an App prunes after it has applied, and waits for readiness only if an object has this option',
  PrunePropagationPolicy: 'an App chooses how to delete',
  Validate: 'objects are always validated',
};

export function convertPolicy({ root, spec, original }: Draft): void {
  const automated = root.at('spec.syncPolicy.automated');
  const [enabled = automated.isSet, prunes, heals] = ['enabled', 'prune', 'selfHeal'].map((key) =>
    automated.at(key).flag(),
  );
  if (!enabled || original.metadata.annotations?.['argocd.argoproj.io/skip-reconcile'] === 'true')
    Object.assign(spec, enabled ? { suspend: true } : { approval: 'manual' });
  if (!enabled || !prunes) spec.prune = false;
  if (!enabled || !heals) automated.at('selfHeal').remark('is off, but an App always repairs drift');
  if (
    root
      .at('metadata.finalizers')
      .texts()
      .some((name) => CASCADE.test(name))
  )
    spec.deletionPolicy = 'Delete';

  const history = root.at('spec.revisionHistoryLimit').number();
  spec.history = history && Math.min(history, 100);

  for (const field of root.at('spec.syncPolicy.syncOptions').items()) {
    const option = field.text() ?? '';
    const [effect, why] = [own(SYNC_OPTIONS, option), own(DIFFERENCES, option.replace(/=.*/s, ''))];
    Object.assign(spec, effect);
    if (effect || AS_AN_APP_DOES.test(option)) continue;
    const reason = typeof why === 'string' ? why : 'it is not a known option';
    field.remark(`(${option}) is not carried over: ${reason}`, why ? undefined : 'manual');
  }
}
