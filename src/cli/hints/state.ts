import type { Hints } from './types.ts';

export const state: Hints = {
  KindRequired: 'pass --kind or --policy',
  PresetUnknown: "get permission to read the CRD, or set the kind's preset to trueup or none in --policy",

  RecipientRequired: 'pass --recipient with an age public key, or --plaintext',
  InvalidRecipient: ({ message }) => ({ message: `--${message}` }),
  IdentityRequired: 'pass --identity FILE',
  IdentityNotAFile: () => ({ message: '--identity takes a file, and not the key itself' }),
  EncryptionDowngrade: 'pass --recipient, or --plaintext',

  UnexpectedSource: 'if this is intended, pass --start-over',
  DamagedCheckpoint: 'pass --start-over to replace the checkpoint',
  CheckpointReplaced: 'pass --identity, so that a save can decrypt the last checkpoint and merge into it',

  IncompleteCheckpoint: '`trueup state list` shows its other revisions; --allow-incomplete restores it as it is',
  NoPause: ({ hint = '' }) => ({ hint: hint.replace('the policy', '--policy') }),

  MoveNeedsIdentity: () => ({
    message: 'a move reads its checkpoint again when it is resumed, so --recipient needs --identity',
  }),
  MoveUnfinished: 'running the command again resumes it, and --abort gives control back to the source',
  MoveCheckpointGone: '--abort works without the checkpoint',
  OtherDestination: 'run the command with that destination to resume the move, or add --abort to undo it',
  StatusNotCarried: 'pass --allow-incomplete to move the object without its status',
  OwnedWithoutPause: ({ hint = '' }) => ({ hint: hint.replace('the policy', '--policy') }),
  OwnedUnknown: 'pass --allow-incomplete to move without any objects of that kind',
  ChangedAtSource: 'pass --allow-incomplete to continue, and lose the change',
  GoneFromDestination:
    '`trueup state restore` brings it back; if it was deleted there on purpose, pass --allow-incomplete',
  NotMovedYet: 'after --delete-source, run the command again',

  AbortUnderWay: 'pass --abort to finish the abort',
  ChangedOnBothSides: "make the two copies identical, or pass --allow-incomplete to keep the destination's",
  TerminatingAtSource:
    '--delete-source removes the object without running its finalizers, and --abort then restores it',
  DestinationActive: 'leave out --destination-gone',
};
