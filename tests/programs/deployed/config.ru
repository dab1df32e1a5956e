require_relative "jobs"
run APPLICATION
