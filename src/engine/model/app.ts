import { createHash } from 'node:crypto';
import { TrueupError } from '../../base/errors.ts';
import { checkName } from '../../objects/identity.ts';
import { PART_OF_LABEL } from '../../objects/well-known.ts';

/** A named set of objects in one cluster. */
export interface App {
  readonly name: string;
  readonly namespace: string;
  /** The name of its parent Secret, and of its Lease. */
  readonly parent: string;
  /** Its ApplySet ID. */
  readonly id: string;
  /** Selects its members, and whatever has copied their label. */
  readonly selector: string;
}

/** A label on the ApplySet parent, whose value is the app's name. */
export const APP_LABEL = 'trueup.dev/app';
/** A label on the other Secrets and the Leases of an app, whose value is the ApplySet ID. */
export const RECORD_OF_LABEL = 'trueup.dev/record-of';

/** The name of an app's ApplySet parent. */
export function parentNameOf(app: string): string {
  return `trueup.${app}`;
}

export function appNamed(name: string, namespace: string): App {
  checkName(name, 'an app');
  checkName(namespace, 'a namespace');
  const parent = parentNameOf(name);
  const id = applySetId(parent, namespace);
  return { name, namespace, parent, id, selector: `${PART_OF_LABEL}=${id}` };
}

export function applySetId(secret: string, namespace: string): string {
  return `applyset-${createHash('sha256').update(`${secret}.${namespace}.Secret.`).digest('base64url')}-v1`;
}

export class AppNotFoundError extends TrueupError {}

export function appNotFound({ name, namespace }: App): AppNotFoundError {
  return new AppNotFoundError({
    code: 'AppNotFound',
    message: `there is no app "${name}" in the namespace "${namespace}"`,
    hint: "`trueup list` shows the apps; if the app's parent Secret was deleted, a sweep finds the app's objects by their label",
  });
}
