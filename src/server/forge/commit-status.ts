// An App's state as a status on its commit.

import type { AppObject } from '../api/types.ts';
import { labelled, stateOf, type AppState } from '../notify/app-state.ts';
import type { OutboundClient } from '../notify/http.ts';
import type { Notice, Receiver } from '../notify/notifier.ts';
import { textIn } from '../notify/secrets.ts';
import { forgeAddressOf } from './address.ts';
import { ForgeClient } from './client.ts';
import { COMMIT_ID } from './dialects.ts';

const ID = 'commit-status';

export function commitStatusReceivers(http: OutboundClient, app: AppObject): Receiver[] {
  const {
    forge,
    source: { git },
  } = app.spec;
  if (!forge || !git) return [];
  const receiver = { id: ID, secretRef: forge.secretRef, notice: undefined };
  const state = stateOf(app);
  if (!state?.commit || !COMMIT_ID.test(state.commit) || !isNews(state, app.status?.notified?.[ID])) return [receiver];

  const { commit, phase, reason, description } = state;
  const context = `trueup/${labelled(forge.label, app.metadata.namespace, app.metadata.name)}`;
  const send: Notice['send'] = async (secret, signal) => {
    // A Secret that has only `webhookSecret` asks for no statuses.
    const token = textIn(secret, 'token');
    const client = token && new ForgeClient(http, forgeAddressOf(forge, git.url), token, signal);
    if (client) await client.setStatus(commit, { context, state: phase, description });
  };
  return [{ ...receiver, notice: { marks: { [ID]: `${commit} ${phase} ${reason}` }, send } }];
}

/** A commit that has a result is never pending again. Else each retry and repair would use up GitHub's 1,000 statuses. */
function isNews({ commit, phase, reason }: AppState, told = ''): boolean {
  const [toldCommit, toldPhase, toldReason] = told.split(' ');
  if (commit !== toldCommit) return true;
  if (phase !== 'pending') return phase !== toldPhase;
  return toldPhase === 'pending' && reason !== toldReason && reason !== 'Progressing';
}
