package model

// An Input is one file or cloud assembly provided by the user.
type Input struct {
	Name string
	// Directory is the directory argument under which the file was found, or "".
	Directory string
	// Flag is "--scp", "--policy", or "" for a PATH argument. ARN is the ARN in --policy ARN=FILE.
	Flag, ARN string
	// Formats lists the detected formats of the file's documents. It is empty if none was recognized.
	Formats []string
	// Placeholders lists the unsubstituted variables in the file.
	Placeholders []string
	// Files are the templates of a cloud assembly.
	Files []string
	// PreprocessedData is the preprocessed content that was parsed if the original is not valid YAML. Line numbers are preserved.
	PreprocessedData []byte
}

// A Snapshot is the output of `aws iam get-account-authorization-details`: an account's roles and policies.
type Snapshot struct {
	Source
	HasRoles, HasPolicies bool
}
