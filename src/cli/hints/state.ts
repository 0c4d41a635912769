import type { Hints } from './types.ts';

export const state: Hints = {
  KindRequired: 'pass --kind or --policy',
  PresetUnknown: 'get that right, or give the kind a preset in --policy: trueup, or none',

  RecipientRequired: 'pass --recipient with an age public key, or --plaintext',
  InvalidRecipient: ({ message }) => ({ message: `--${message}` }),
  IdentityRequired: 'pass --identity FILE',
  IdentityNotAFile: () => ({ message: '--identity takes a file, and not the key itself' }),
  EncryptionDowngrade: 'pass --recipient, or --plaintext',

  UnexpectedSource: 'if that is meant, pass --start-over',
  DamagedCheckpoint: '--start-over replaces it',
  CheckpointReplaced: 'with --identity, a save compares and merges',

  IncompleteCheckpoint: '`trueup state list` shows its other revisions; --allow-incomplete restores it as it is',
  NoPause: ({ hint = '' }) => ({ hint: hint.replace('the policy', '--policy') }),

  MoveNeedsIdentity: () => ({
    message: 'a move reads its checkpoint again when it is resumed, so --recipient needs --identity',
  }),
  MoveUnfinished: 'running the command again resumes it, and --abort gives control back to the source',
  MoveCheckpointGone: '--abort needs none',
  OtherDestination: 'go on with it there, or --abort it there',
  StatusNotCarried: '--allow-incomplete moves it without',
  OwnedWithoutPause: ({ hint = '' }) => ({ hint: hint.replace('the policy', '--policy') }),
  OwnedUnknown: '--allow-incomplete moves without them',
  ChangedAtSource: '--allow-incomplete goes on all the same',
  GoneFromDestination:
    '`trueup state restore` brings it back; if it was deleted there on purpose, pass --allow-incomplete',
  NotMovedYet: 'after --delete-source, run the command again',

  AbortUnderWay: 'finish that with --abort',
  ChangedOnBothSides: "make the two the same, or take the destination's with --allow-incomplete",
  TerminatingAtSource: '--delete-source removes it without its clean-up, and --abort then brings it back',
  DestinationActive: 'leave out --destination-gone',
};
