// Data that may outgrow one Secret is stored in numbered ones beside the parent: `trueup.APP.WHAT.NUMBER`.

import type { Client } from '../../kube/client.ts';
import { SECRETS } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { bytesIn } from '../../objects/redact.ts';
import { RECORD_OF_LABEL, type App } from '../model/app.ts';
import { redactedError } from '../model/rejections.ts';

/** A Secret holds 1 MiB. */
const PIECE_BYTES = 900 * 1024;

export function splitIntoPieces(bytes: Buffer): Buffer[] {
  return Array.from({ length: Math.ceil(bytes.length / PIECE_BYTES) }, (_, index) =>
    bytes.subarray(index * PIECE_BYTES, (index + 1) * PIECE_BYTES),
  );
}

function nameOf(app: App, of: string, number: number): { namespace: string; name: string } {
  return { namespace: app.namespace, name: `${app.parent}.${of}.${number}` };
}

/** Pieces 1 to `count`, or undefined if one is missing. */
export async function readPieces(client: Client, app: App, of: string, count: number): Promise<Buffer[] | undefined> {
  const secrets = await Promise.all(
    Array.from({ length: count }, (_, index) => client.get(SECRETS, nameOf(app, of, index + 1))),
  );
  const pieces = secrets.flatMap((secret) => bytesIn(secret, 'piece') ?? []);
  return pieces.length === count ? pieces : undefined;
}

export async function writePiece(client: Client, app: App, of: string, number: number, piece: Buffer): Promise<void> {
  const metadata = { ...nameOf(app, of, number), labels: { [RECORD_OF_LABEL]: app.id } };
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata,
    type: 'trueup.dev/piece',
    data: { piece: piece.toString('base64') },
  };
  await new Writer(client).apply(SECRETS, secret, { metadataOnly: true }).catch((error: unknown) => {
    throw redactedError(error, secret);
  });
}

export async function deletePieces(
  client: Client,
  app: App,
  isUnwanted: (piece: { of: string; number: number }) => boolean,
): Promise<void> {
  const { items } = await client.list(SECRETS, {
    namespace: app.namespace,
    labelSelector: `${RECORD_OF_LABEL}=${app.id}`,
    metadataOnly: true,
  });
  const unwanted = items.filter(({ metadata: { name } }) => {
    // The sync's record has no number, and counts as piece 0.
    const [, of, number = 0] =
      (name.startsWith(`${app.parent}.`) && /^([^.]+)(?:\.(\d+))?$/.exec(name.slice(app.parent.length + 1))) || [];
    return of !== undefined && isUnwanted({ of, number: Number(number) });
  });
  await Promise.all(
    unwanted.map(({ metadata }) => new Writer(client).delete(SECRETS, { ...metadata, resourceVersion: undefined })),
  );
}
