// A provisioner for every StorageClass, and the scheduler's part in binding volumes. The controller manager does the rest.

import { tolerate } from '../kube/api-error.ts';
import { CLAIMS, STORAGE_CLASSES, VOLUMES } from '../kube/resource.ts';
import type { Writer } from '../kube/writer.ts';
import { isSmaller } from '../objects/data/quantity.ts';
import { at, mapAt, stringAt } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';
import { SELECTED_NODE_ANNOTATION } from '../objects/well-known.ts';

const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';

export async function createDefaultClass(writer: Writer): Promise<void> {
  const metadata = { name: 'standard', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } };
  const settings = { provisioner: 'example.com/simulated', allowVolumeExpansion: true };
  await writer
    .create(STORAGE_CLASSES, { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata, ...settings })
    .catch(tolerate(409));
}

/** Makes a claim's next transition. `node` is where a Pod that uses it runs, if one does. */
export async function advanceClaim(writer: Writer, claim: KubeObject, node: string | undefined): Promise<void> {
  const { metadata } = claim;
  const [storage, className] = [at(claim, 'spec.resources.requests.storage'), stringAt(claim, 'spec.storageClassName')];
  const storageClass =
    className && !metadata.deletionTimestamp && (await writer.get(STORAGE_CLASSES, { name: className }));
  if (!storageClass) return;
  if (at(claim, 'status.phase') === 'Bound') {
    if (isSmaller(at(claim, 'status.capacity.storage'), storage))
      await writer.patch(CLAIMS, metadata, { status: { capacity: { storage } } }, { subresource: 'status' });
    return;
  }
  if (at(claim, 'spec.volumeName')) return;
  // The controller manager asks for a volume with this annotation, once the class's binding mode allows it.
  const provisioner = metadata.annotations?.['volume.kubernetes.io/storage-provisioner'];
  if (provisioner) return provision(writer, claim, storageClass, provisioner);
  if (!node || storageClass.volumeBindingMode !== 'WaitForFirstConsumer') return;
  if (storageClass.provisioner === 'kubernetes.io/no-provisioner') return reserveVolume(writer, claim);
  await writer.patch(CLAIMS, metadata, { metadata: { annotations: { [SELECTED_NODE_ANNOTATION]: node } } });
}

export async function advanceVolume(writer: Writer, volume: KubeObject): Promise<void> {
  const { metadata } = volume;
  const isDue =
    at(volume, 'status.phase') === 'Released' && at(volume, 'spec.persistentVolumeReclaimPolicy') === 'Delete';
  if (isDue && metadata.annotations?.[PROVISIONED_BY] && !metadata.deletionTimestamp)
    await writer.delete(VOLUMES, metadata);
}

function claimRefOf({ metadata: { namespace, name, uid } }: KubeObject): object {
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name, uid };
}

async function provision(
  writer: Writer,
  claim: KubeObject,
  storageClass: KubeObject,
  provisioner: string,
): Promise<void> {
  const name = `pvc-${claim.metadata.uid}`;
  const { accessModes, volumeMode, storageClassName } = mapAt(claim, 'spec');
  await writer.create(VOLUMES, {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name, annotations: { [PROVISIONED_BY]: provisioner } },
    spec: {
      accessModes,
      volumeMode,
      storageClassName,
      capacity: { storage: at(claim, 'spec.resources.requests.storage') },
      persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
      claimRef: claimRefOf(claim),
      csi: { driver: 'simulated.example.com', volumeHandle: name },
    },
  });
}

/** With no provisioner, the scheduler picks one of the volumes that somebody has made. */
async function reserveVolume(writer: Writer, claim: KubeObject): Promise<void> {
  const ofClass = (await writer.list(VOLUMES)).items.filter(
    (volume) => at(volume, 'spec.storageClassName') === at(claim, 'spec.storageClassName'),
  );
  const free = ofClass.find((volume) => !at(volume, 'spec.claimRef'));
  if (!free || ofClass.some((volume) => at(volume, 'spec.claimRef.uid') === claim.metadata.uid)) return;
  const { resourceVersion } = free.metadata;
  await writer.patch(VOLUMES, free.metadata, { metadata: { resourceVersion }, spec: { claimRef: claimRefOf(claim) } });
}
