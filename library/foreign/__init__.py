"""Other tools' libraries and grammars, translated into spaces."""
