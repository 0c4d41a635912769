// Flux's Kustomizations and HelmReleases as Apps.

import { objectKey } from '../../../objects/identity.ts';
import type { Peer } from '../context.ts';
import type { Draft } from '../draft.ts';
import { namespaceOf } from '../input.ts';
import { followKustomizations } from './contents.ts';
import { FluxGraph } from './dependencies.ts';
import { helmReleaseDraft } from './helm-release.ts';
import { HELM_RELEASE, isFluxKind, KUSTOMIZATION } from './kinds.ts';
import { kustomizationDraft } from './kustomization.ts';
import { listLive } from './live.ts';
import { checkVariables, convertContents } from './nesting.ts';
import { OMISSIONS } from './omissions.ts';

export const flux: Peer = {
  imports: 'Kustomization or HelmRelease',
  isOwnKind: isFluxKind,
  namespace: 'flux-system',
  omissions: OMISSIONS,
  unconverted: {
    Alert: "use an App's notifications",
    Provider: "use an App's notifications or forge",
    Receiver: "use an App's forge",
    ImageUpdateAutomation: 'trueup writes no commits',
  },
  list: listLive,
  async convert(context) {
    const { objects, contents } = await followKustomizations(context);
    const all = [
      ...objects.ofKind(KUSTOMIZATION).map((one) => kustomizationDraft(one, objects)),
      ...objects.ofKind(HELM_RELEASE).map((one) => helmReleaseDraft(one, objects)),
    ];
    const graph = new FluxGraph(all, contents);
    const ancestorsOf = (draft: Draft): Draft[] => {
      const line = new Set([draft]);
      for (const one of line) line.add(graph.parentOf(one) ?? one);
      return [...line];
    };
    const isWanted = ({ original }: Draft): boolean =>
      (context.namespace ?? namespaceOf(original)) === namespaceOf(original);
    const drafts = all.filter((draft) => ancestorsOf(draft).some(isWanted));

    for (const draft of all) {
      const own = contents.get(objectKey(draft.original));
      if (own && drafts.includes(draft)) await convertContents(draft, own, context);
      place(draft, ancestorsOf(draft), context.appNamespace);
    }
    for (const draft of drafts) {
      const parent = graph.parentOf(draft);
      if (parent) checkVariables(draft, parent);
      graph.checkHealthChecks(draft);
      draft.dependsOn.push(...graph.dependenciesOf(draft).filter((other) => other !== draft));
      for (const other of draft.dependsOn.filter((one) => !drafts.includes(one as Draft) || (one as Draft).omitted))
        draft.require(
          `it depends on ${other.namespace}/${other.name}, which is not imported: make an App of that name`,
        );
    }
    const awaited = new Set(drafts.flatMap((draft) => draft.dependsOn));
    for (const draft of drafts) if (awaited.has(draft)) graph.relaxReadiness(draft);
    return { drafts, objects: objects.all };
  },
};

/**
 * An App that needs nothing of its original's namespace goes beside the topmost Kustomization that it comes from. Its
 * own namespace may not exist yet, and should not get a ServiceAccount with an administrator's rights.
 */
function place(draft: Draft, ancestors: readonly Draft[], appNamespace: string | undefined): void {
  const own = namespaceOf(draft.original);
  if (draft.spec.serviceAccountName) return;
  const isBound = draft.references.some(({ namespace }) => namespace === own);
  draft.namespace = appNamespace ?? (isBound ? own : namespaceOf((ancestors.at(-1) ?? draft).original));
}
