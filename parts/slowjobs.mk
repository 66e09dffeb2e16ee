# slowjobs
