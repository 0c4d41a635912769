// What follows for a Kustomization's App from the objects that it declares.

import { listSome, sortedUnique } from '../../../base/collections.ts';
import { describeRef } from '../../../base/errors.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { kindKey, parseKindKey, refOf } from '../../../objects/identity.ts';
import type { ImportContext } from '../context.ts';
import type { AppOverride, Draft } from '../draft.ts';
import { leavingOut } from '../overrides.ts';
import { differences } from './build.ts';
import { commonMetadata } from './common.ts';
import { reasonOf, type KustomizationContents } from './contents.ts';
import { isFluxKind } from './kinds.ts';
import { checkSubstitutionOrder } from './kustomization.ts';

/** Whether only the Apps of its Kustomizations and HelmReleases are left of it. */
export function isOnlyAParent({ refs, built }: KustomizationContents): boolean {
  const others = built?.objects.filter(({ metadata }) => metadata.labels?.['app.kubernetes.io/part-of'] !== 'flux');
  const declared = others?.map(refOf) ?? refs ?? [];
  return Boolean(refs?.length) && declared.every(isFluxKind);
}

export async function convertContents(
  draft: Draft,
  contents: KustomizationContents,
  context: ImportContext,
): Promise<void> {
  const { refs, built, failure } = contents;
  const spec = draft.root.at('spec');
  if (isOnlyAParent(contents)) return draft.omit("it declares only Flux's own objects, which the Apps replace");
  if (refs?.some(({ name }) => name === 'kustomizations.kustomize.toolkit.fluxcd.io'))
    draft.require('it installs Flux itself: take that out of its folder', 'suspend');
  if (failure) draft.require(`it cannot be built in the checkout: ${failure}`, 'manual');
  else if (!refs)
    draft.note({
      code: 'ContentsUnknown',
      message: "what it declares is not known, so any of Flux's own objects there would be applied, and get no App",
      hint: 'import from the cluster, or with a checkout of the repository',
    });

  // Rendering it as an App would decrypt it.
  if (built && !spec.at('decryption').isSet) await compareWithFlux(draft, built, context);
  else if (draft.spec.namespace)
    spec
      .at('targetNamespace')
      .remark("moves every object, but an App's namespace is only for those that name none", 'manual');

  const own = refs?.filter(isFluxKind) ?? [];
  const kinds = sortedUnique(own.map(kindKey));
  // What these did to Flux's objects is in the Apps that were made from those.
  const isSpent = ({ resources }: AppOverride): boolean =>
    resources?.every(
      ({ kind = '' }) =>
        own.some((ref) => [ref.kind, kindKey(ref)].includes(kind)) ||
        (own.length > 0 && isFluxKind(parseKindKey(kind))),
    ) ?? false;
  draft.overrides.splice(0, Infinity, ...draft.overrides.filter((rule) => !isSpent(rule)), ...commonMetadata(spec));
  checkSubstitutionOrder(draft);
  if (own.length === 0) return;
  draft.overrides.push(leavingOut(kinds.map((kind) => ({ kind }))));
  const names = listSome(own.map(describeRef), 10);
  draft.require(
    `an override leaves out ${names}, and changes to them no longer count: once they are gone from the source, remove it`,
  );
}

async function compareWithFlux(
  draft: Draft,
  { folder, objects }: NonNullable<KustomizationContents['built']>,
  context: ImportContext,
): Promise<void> {
  try {
    const refs = await differences(draft, folder, objects, context);
    const message = `an App would not apply ${listSome(refs.map(describeRef), 10)} as Flux does`;
    const cause = draft.spec.namespace ? ', as when spec.targetNamespace moves an object that names a namespace' : '';
    if (refs.length > 0) draft.note({ code: 'FieldNotImported', message: message + cause }, 'manual');
  } catch (error) {
    draft.require(`an App cannot render its folder: ${reasonOf(error)}`, 'suspend');
  }
}

/** The parent has filled in its variables, which an App's own fields do not have. */
export function checkVariables(child: Draft, parent: Draft): void {
  if (!parent.spec.substitute) return;
  const names = child.roots.flatMap(({ object }) => stringifyJson(object.spec ?? null).match(/\$\{\w+\}/g) ?? []);
  const by = describeRef(refOf(parent.original));
  if (names.length > 0)
    child.require(
      `${by} may fill in ${sortedUnique(names).join(', ')} from a Secret or a ConfigMap: write the values, or use paramsFrom`,
      'suspend',
    );
  else if (parent.spec.paramsFrom?.length)
    child.require(`any variable that ${by} has filled in is now a fixed value; check that none is a secret`);
}
