import type { GroupKind } from '../../../objects/identity.ts';

export const KUSTOMIZATION = 'Kustomization.kustomize.toolkit.fluxcd.io';
export const HELM_RELEASE = 'HelmRelease.helm.toolkit.fluxcd.io';
export const ARTIFACT_GENERATOR = 'ArtifactGenerator.source.extensions.fluxcd.io';
export const SOURCE_GROUP = 'source.toolkit.fluxcd.io';

export function isFluxKind({ group }: GroupKind): boolean {
  return /\.(toolkit|extensions)\.fluxcd\.io$/.test(group);
}
