// A Kustomization's own fields. Pure.

import { stringifyJson } from '../../../objects/data/json.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { PeerObjects } from '../input.ts';
import { convertCommon, kustomizeOverrides, paramsReference } from './common.ts';
import { folderSource, secretIn } from './sources.ts';

/** Its `dependsOn`, and all that depends on what its folder holds, is left for later. */
export function kustomizationDraft(kustomization: KubeObject, objects: PeerObjects): Draft {
  const draft = new Draft(kustomization);
  const given = draft.root.at('spec');
  const prunes = given.at('prune').flag() ?? false;
  const deletion = given.at('deletionPolicy').text() ?? 'MirrorPrune';
  const deletes = deletion === 'MirrorPrune' ? prunes : ['Delete', 'WaitForTermination'].includes(deletion);
  const source = folderSource(draft, given.at('sourceRef'), given.at('path').text() ?? '', objects);
  Object.assign(draft.spec, {
    source,
    namespace: given.at('targetNamespace').text(),
    prune: prunes ? undefined : false,
    deletionPolicy: deletes ? 'Delete' : undefined,
    replace: given.at('force').flag() || undefined,
    wait: given.at('wait').flag() || undefined,
    // Flux always removes what kubectl has added.
    revertEdits: true,
  });
  convertCommon(draft);
  draft.overrides.push(...kustomizeOverrides(given));
  convertSubstitution(draft, given.at('postBuild'));
  convertDecryption(draft, given.at('decryption'));
  return draft;
}

function convertSubstitution(draft: Draft, postBuild: Field): void {
  const params = postBuild.at('substitute').map() ?? {};
  const paramsFrom = postBuild
    .at('substituteFrom')
    .items()
    .map((entry) => paramsReference(draft, entry));
  if (Object.keys(params).length + paramsFrom.length > 0)
    Object.assign(draft.spec, { params, paramsFrom, substitute: true });
}

/** Flux patches and then substitutes, and an App goes the other way round. */
export function checkSubstitutionOrder({ spec, overrides, root }: Draft): void {
  if (spec.substitute && stringifyJson(overrides).includes('${'))
    root.at('spec.postBuild').remark('does not reach the ${…} in the overrides: write their values there', 'suspend');
}

function convertDecryption(draft: Draft, decryption: Field): void {
  const secretRef = secretIn(draft, decryption);
  decryption.at('provider').skip();
  if (secretRef) draft.spec.decryption = { secretRef };
  else if (decryption.isSet) decryption.drop('an App decrypts only with the age keys of a Secret', 'suspend');
}
