// One message from those of several clusters. Pure.

import { groupBy, listSome } from '../../base/collections.ts';

const MAX_MESSAGE_LENGTH = 500;

/** A member's controller may write pages, and a FederatedObject holds a message for every member. */
export function truncated(message: string): string {
  return message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH)}…` : message;
}

/** Such as `eu-1, eu-2: 0/2 ready; us-1: the cluster is not ready`, or `in eu-1` where there is no message. */
export function describeByCluster(reports: readonly { cluster: string; message?: string | undefined }[]): string {
  const parts = [...groupBy(reports, ({ message }) => message)].map(([message, some]) => {
    const names = some.map(({ cluster }) => cluster);
    return message ? `${listSome(names, 5)}: ${truncated(message)}` : `in ${listSome(names, 5)}`;
  });
  return [...parts.slice(0, 5), ...(parts.length > 5 ? [`and ${parts.length - 5} more`] : [])].join('; ');
}
